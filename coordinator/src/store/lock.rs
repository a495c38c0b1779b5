//! One process at a time holds a store. Its lock file tells the others who, and where it serves.

use anyhow::Context;
use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub pid: u32,
    /// It is a `pgduel coordinator`, and so will stay.
    pub is_lasting: bool,
    pub socket: PathBuf,
}

impl Holder {
    /// The process that last said it serves the store in `dir`. It may have been killed since.
    pub fn of(dir: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(dir.join("store/lock")).ok()?).ok()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Without a holder if that process is still starting, or will let go in a moment.
    #[error("the store is held by another process")]
    Held(Option<Holder>),
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

pub(crate) struct Lock {
    file: File,
    /// What a holder that was killed left behind.
    pub previous: Option<Holder>,
}

impl Lock {
    pub(super) fn take(dir: &Path, folder: &Path) -> Result<Self, OpenError> {
        let path = folder.join("lock");
        let open = || {
            fs::create_dir_all(dir)?;
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            File::options().create(true).truncate(false).write(true).open(&path)
        };
        let file = open().with_context(|| {
            format!("cannot use {} (choose another place with --dir)", folder.display())
        })?;
        let attempt = file.try_lock();
        let holder = Holder::of(dir);
        match attempt {
            Ok(()) => {
                super::Folder(folder.to_owned()).spend_reserve_if_full();
                file.set_len(0).context("cannot write the store's lock")?;
                Ok(Self { file, previous: holder })
            }
            Err(TryLockError::WouldBlock) => Err(OpenError::Held(holder)),
            Err(TryLockError::Error(error)) => {
                Err(anyhow::Error::new(error).context("cannot lock the store").into())
            }
        }
    }

    pub(crate) fn announce(&self, holder: &Holder) -> std::io::Result<()> {
        self.file.write_all_at(&serde_json::to_vec(holder)?, 0)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.file.set_len(0).ok();
    }
}
