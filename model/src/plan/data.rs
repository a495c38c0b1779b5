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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub includes: Vec<Include>,
}

/// A file that a script reads, by `\i`, `\ir` or `\copy`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Include {
    pub file: DataFile,
    /// Otherwise it holds rows.
    pub is_script: bool,
    /// Each path that stands for it, with the include that has that path; `None` is the script itself.
    pub paths: Vec<(Option<usize>, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ScriptKind {
    Psql,
    PlainDump,
    /// pg_dump's custom format.
    Archive,
    /// A tar file with a `toc.dat`: its tar format, or its directory format, packed.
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
