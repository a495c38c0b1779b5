//! What lies in a store's folder.

use anyhow::{Context, Result, bail};
use pgduel_model::job::JobId;
use pgduel_proto::scratch;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

pub(super) const FORMAT: u32 = 2;
/// Of what a killed process may have left.
const SCRATCH_PREFIX: &str = "scratch-";

#[derive(Clone)]
pub(super) struct Folder(pub PathBuf);

/// Whether `dir` holds a store, or what is left of one.
pub fn exists(dir: &Path) -> bool {
    Folder::within(dir).has_data() || dir.join("store/format").exists()
}

impl Folder {
    pub(super) fn within(dir: &Path) -> Self {
        Self(dir.join("store"))
    }

    pub(super) fn sled(&self) -> PathBuf {
        self.0.join("sled")
    }

    pub(super) fn ledger(&self) -> PathBuf {
        self.0.join("ledger")
    }

    pub(super) fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    pub(super) fn parties(&self) -> PathBuf {
        self.0.join("parties.json.gz")
    }

    pub(super) fn copy_of(&self, job: JobId) -> PathBuf {
        self.0.join(format!("jobs/{job}.jsonl.gz"))
    }

    /// The jobs that have a copy, in order.
    pub(super) fn copied_jobs(&self) -> Vec<JobId> {
        let entries = fs::read_dir(self.0.join("jobs")).into_iter().flatten().flatten();
        let mut ids: Vec<_> = entries
            .filter_map(|it| it.file_name().to_str()?.strip_suffix(".jsonl.gz")?.parse().ok())
            .collect();
        ids.sort();
        ids
    }

    pub(super) fn has_data(&self) -> bool {
        [self.sled(), self.ledger(), self.parties(), self.0.join("jobs")]
            .iter()
            .any(|path| path.exists())
    }

    /// It is a plain file, so that it is read before sled touches anything. `None` if it names none.
    pub(super) fn format(&self) -> Result<Option<u32>> {
        match fs::read_to_string(self.0.join("format"))
            .ok()
            .and_then(|text| text.trim().parse().ok())
        {
            Some(newer) if newer > FORMAT => bail!(
                "it has format {newer}, and this pgduel reads up to format {FORMAT}. Upgrade pgduel, or choose another --dir."
            ),
            // The ledger comes after the format's number, so here that is damaged.
            Some(1) if self.ledger().exists() => Ok(None),
            format => Ok(format.filter(|it| *it > 0)),
        }
    }

    pub(super) fn set_format(&self, format: u32) -> Result<()> {
        self.replace(&self.0.join("format"), |to| Ok(writeln!(to, "{format}")?))
    }

    pub(super) fn scratch(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::TempDir::with_prefix_in(SCRATCH_PREFIX, &self.0)?)
    }

    pub(super) fn clear_scratch(&self) {
        scratch::sweep(&self.0);
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX) {
                fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path())).ok();
            }
        }
    }

    /// The file is the old one until the new one is whole and on disk.
    pub(super) fn replace(
        &self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let work = || {
            let parent = path.parent().unwrap_or(&self.0);
            fs::create_dir_all(parent)?;
            let mut file =
                BufWriter::new(tempfile::NamedTempFile::with_prefix_in(SCRATCH_PREFIX, &self.0)?);
            write(&mut file)?;
            let file = file.into_inner()?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            anyhow::Ok(File::open(parent)?.sync_all()?)
        };
        work().with_context(|| format!("cannot write {}", path.display()))
    }

    /// sled writes to whatever it opens, so what may be damaged is opened only as a copy.
    pub(super) fn copy_sled(&self, parent: &Path) -> Result<scratch::Folder> {
        scratch::sweep(parent);
        let copy = scratch::folder(parent, 0o700)?;
        for entry in walkdir::WalkDir::new(self.sled()).min_depth(1).into_iter().flatten() {
            let target = copy.path().join(entry.path().strip_prefix(self.sled())?);
            let copied = if entry.file_type().is_dir() {
                fs::create_dir(target)
            } else {
                fs::copy(entry.path(), target).map(drop)
            };
            copied.with_context(|| {
                format!("cannot copy {} in order to check it", entry.path().display())
            })?;
        }
        Ok(copy)
    }
}
