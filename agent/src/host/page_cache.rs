//! What the system holds of a file in memory.

use nix::{errno::Errno, libc};
use std::{fs::File, io};

/// Linux tells only a file's owner. To others, all seems cached.
pub(crate) fn cached_bytes(file: &File) -> io::Result<u64> {
    // SAFETY: the mapping is never read, so a change to the file cannot matter.
    let mapping = unsafe { memmap2::Mmap::map(file)? };
    let page = rustix::param::page_size();
    let mut pages = vec![0_u8; mapping.len().div_ceil(page)];
    // SAFETY: the range is mapped, and the vector has a byte for each of its pages.
    Errno::result(unsafe {
        libc::mincore(mapping.as_ptr().cast_mut().cast(), mapping.len(), pages.as_mut_ptr().cast())
    })?;
    Ok((pages.iter().filter(|state| *state & 1 == 1).count() * page).min(mapping.len()) as u64)
}
