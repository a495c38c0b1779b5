//! A full disk. sled needs room even to open or to remove a job, so the store keeps some in reserve.

use super::{Store, folder::Folder};
use anyhow::{Result, bail};
use std::io::{self, ErrorKind, Read};
use std::{fs, path::Path};

/// For the few writes of a cancel, a revocation or the removal of a job.
const LAST_ROOM_BYTES: u64 = 1 << 20;
const RESERVE_BYTES: u64 = 4 << 20;
/// With less, the reserve itself would stop a job.
const PLENTY_BYTES: u64 = 16 << 20;

pub(super) fn free_bytes(folder: &Path) -> Result<u64> {
    let space = nix::sys::statvfs::statvfs(folder)?;
    let free = u128::from(space.blocks_available()) * u128::from(space.fragment_size());
    Ok(free.try_into().unwrap_or(u64::MAX))
}

/// Whether an error in writing to this folder comes from a lack of room.
pub(super) fn is_full(folder: &Path, error: &anyhow::Error) -> bool {
    let mut kinds = error.chain().filter_map(|cause| match cause.downcast_ref() {
        Some(sled::Error::Io(cause)) => Some(cause.kind()),
        _ => cause.downcast_ref().map(io::Error::kind),
    });
    kinds.any(|kind| {
        matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
    }) || free_bytes(folder).is_ok_and(|free| free < LAST_ROOM_BYTES)
}

impl Folder {
    fn reserve(&self) -> std::path::PathBuf {
        self.0.join("reserve")
    }

    /// A store works without one, so a failure is passed over.
    pub(super) fn keep_reserve(&self) {
        if !self.reserve().exists() && free_bytes(&self.0).is_ok_and(|free| free >= PLENTY_BYTES) {
            let mut zeros = io::repeat(0).take(RESERVE_BYTES);
            self.replace(&self.reserve(), |to| Ok(io::copy(&mut zeros, to).map(drop)?)).ok();
        }
    }

    pub(super) fn spend_reserve_if_full(&self) {
        if free_bytes(&self.0).is_ok_and(|free| free < LAST_ROOM_BYTES) {
            fs::remove_file(self.reserve()).ok();
        }
    }

    /// Where a copy of sled fits, with room to open it.
    pub(super) fn place_for_copy(&self) -> Result<std::path::PathBuf> {
        let files = walkdir::WalkDir::new(self.sled()).into_iter().flatten();
        let bytes: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        let fits = |place: &&Path| free_bytes(place).is_ok_and(|it| it >= bytes + LAST_ROOM_BYTES);
        match [&*self.0, &*std::env::temp_dir(), Path::new("/dev/shm")].into_iter().find(fits) {
            Some(place) => Ok(place.to_owned()),
            None => bail!(
                "the disk is full, and the database must first be checked in a copy of {}. Free that much, as with `pgduel gc --all`, or set TMPDIR to a folder that has it.",
                pgduel_model::bytes::show(bytes + LAST_ROOM_BYTES)
            ),
        }
    }
}

impl Store {
    pub(crate) fn check_room(&self, bytes: u64) -> Result<()> {
        let free = free_bytes(&self.folder.0)?;
        if free < bytes {
            bail!(
                "the coordinator's disk is full: {} has {} KiB free. Free some space there.",
                self.folder.0.display(),
                free >> 10
            );
        }
        Ok(())
    }

    /// For a write that may be what is needed to stop the disk from filling.
    pub(crate) fn make_last_room(&self) -> Result<()> {
        self.folder.spend_reserve_if_full();
        self.check_room(LAST_ROOM_BYTES)
    }
}
