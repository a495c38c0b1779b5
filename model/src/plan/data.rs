//! The files of a setup, which travel by their hash.

use crate::Digest;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// Without its folder.
    pub name: String,
    pub digest: Digest,
    pub bytes: u64,
}

/// What the arm's own psql or pg_restore runs. It may be compressed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub file: DataFile,
    pub kind: ScriptKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ScriptKind {
    Psql,
    PlainDump,
    /// pg_dump's custom or tar format.
    Archive,
    /// Its directory format, packed as a tar file.
    Folder,
}

impl DataFile {
    pub(super) fn has_plain_name(&self) -> bool {
        !["", ".", ".."].contains(&&*self.name) && !self.name.contains(['/', '\0'])
    }
}

impl ScriptKind {
    pub fn program(self) -> &'static str {
        match self {
            Self::Psql | Self::PlainDump => "psql",
            Self::Archive | Self::Folder => "pg_restore",
        }
    }
}
