//! From what a user names to the exact files of an arm.
//!
//! The submitting side pins every source as an archive, once a job. Any host then unpacks it and
//! applies the patches, and so arrives at the same content.

mod archive;
mod branch;
mod bundle;
mod code;
mod data;
mod download;
mod eviction;
mod git;
mod includes;
mod input;
mod patch;
mod pin;
mod reference;
mod tree;

use anyhow::{Context, Result, anyhow};
pub use code::{CodeChange, Lines};
pub use data::unpack_dump;
pub use eviction::Cleared;
pub use git::{Commit, history, revision, revisions};
pub use input::{expand_home, read_text};
use pgduel_model::plan::{Arm, Extension, Source};
use pgduel_model::{Concern, Digest, limits};
use pgduel_proto::{Files, scratch};
pub use pin::Pinner;
use std::path::{Path, PathBuf};
use tree::Kind;
pub use tree::{Manifest, Patched};

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// The source or a patch is at fault.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

/// `DIR/cache`: inputs by hash, unpacked sources and mirrors of repositories. All can be made again.
pub struct Cache {
    root: PathBuf,
    files: Files,
    /// The note that lists what this process needs.
    held: std::sync::Mutex<Option<tempfile::NamedTempFile>>,
}

impl Cache {
    pub fn open(dir: &Path) -> Result<Self> {
        let root = dir.join("cache");
        let open = || {
            ["pins", "git", "holds"]
                .iter()
                .try_for_each(|folder| std::fs::create_dir_all(root.join(folder)))?;
            Files::open(root.join("sources"))?;
            Files::open(root.join("files"))
        };
        let files = open().with_context(|| {
            format!("cannot use {} (choose another place with --dir)", dir.display())
        })?;
        Ok(Self { root, files, held: Default::default() })
    }

    /// For commands that must not make one in a mistyped folder.
    pub fn existing(dir: &Path) -> Result<Option<Self>> {
        dir.join("cache").is_dir().then(|| Self::open(dir)).transpose()
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    /// What to type for this very source again, even after its branch has moved.
    pub fn name_of(&self, source: &Source) -> Option<String> {
        let Source::Archive { digest, .. } = source else { return None };
        std::fs::read_to_string(self.name_note(*digest)).ok()
    }

    fn name_note(&self, archive: Digest) -> PathBuf {
        self.root.join("pins").join(format!("name-of-{archive}"))
    }

    /// The arm's source with its patches applied; `None` for an installation.
    pub fn prepare(&self, arm: &Arm) -> Result<Option<Patched>, SourceError> {
        let Source::Archive { digest, origin, commit, .. } = &arm.source else { return Ok(None) };
        let base = match commit {
            Some(commit) => format!("{origin} ({commit:.7})"),
            None => origin.clone(),
        };
        let mut patched = self.unpatched(*digest, origin, Kind::Postgres)?;
        for (count, patch) in (1..).zip(&arm.patches) {
            let text = input::read_limited(&self.files.path(patch.digest), limits::PATCH_BYTES)?;
            let fuzzed =
                patch::apply(&mut patched, text, patch.part).map_err(|error| match error {
                    patch::Error::Other(error) => SourceError::Other(error),
                    refusal => SourceError::Refused(
                        refusal.explain(&patch.name, &format!("{base} in arm {}", arm.name)),
                    ),
                })?;
            if !fuzzed.is_empty() {
                patched.warnings.push(Concern::PatchFuzz.warning(format!(
                    "{} applied to arm {} only with fuzz, in {}.",
                    patch.name,
                    arm.name,
                    fuzzed.join(", ")
                )));
            }
            if [arm.own_patches, arm.patches.len()].contains(&count)
                && patched.changed_files().is_empty()
            {
                return Err(SourceError::Refused(format!(
                    "the patches of arm {} undo each other, and so change nothing",
                    arm.name
                )));
            }
        }
        Ok(Some(patched))
    }

    pub fn prepare_extension(&self, extension: &Extension) -> Result<Patched, SourceError> {
        self.unpatched(extension.digest, &extension.origin, Kind::Extension)
    }

    fn unpatched(&self, archive: Digest, origin: &str, kind: Kind) -> Result<Patched, SourceError> {
        let folder = self.root.join("sources").join(archive.to_string());
        self.hold(&[archive]);
        if !folder.exists() {
            let partial = scratch::folder(&self.root.join("sources"), 0o755)
                .context("cannot unpack a source")?;
            let unpacked = partial.path().join("unpacked");
            if let Err(error) = archive::unpack(&self.files.path(archive), &unpacked) {
                return Err(if archive::is_disk_trouble(&error) {
                    SourceError::Other(error.context(format!("cannot unpack {origin}")))
                } else {
                    SourceError::Refused(format!(
                        "{origin} is not a usable source archive: {error:#}"
                    ))
                });
            }
            tree::adopt(partial.path(), kind)
                .map_err(|error| SourceError::Refused(format!("{origin} {error:#}")))?;
            // After a power loss, a source that has its name must also have its content. macOS flushes everything.
            let flushed =
                std::process::Command::new("/bin/sync").arg("-f").arg(partial.path()).status();
            flushed.context("cannot flush an unpacked source")?;
            // Another process may have won the race, with the same content.
            if let Err(error) = std::fs::rename(partial.path(), &folder)
                && !folder.exists()
            {
                return Err(anyhow!(error).context("cannot keep an unpacked source").into());
            }
        }
        let source = Some(Patched::open(&folder)?).filter(|it| kind.is_in(it.base_folder()));
        source.ok_or_else(|| SourceError::Refused(format!("{origin} {}", kind.refusal())))
    }
}
