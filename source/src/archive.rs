//! Tar archives in and out.

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use pgduel_model::limits::{UNPACKED_BYTES, UNPACKED_FILES, mib};
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};
use tar::EntryType;

pub(super) fn compress<W: Write>(to: W) -> GzEncoder<W> {
    GzEncoder::new(to, Compression::fast())
}

/// Keeps the files' times, since make compares shipped generated files with their sources.
pub(super) fn pack(folder: &Path, files: &[PathBuf], to: impl Write) -> Result<()> {
    let mut builder = tar::Builder::new(compress(to));
    builder.follow_symlinks(false);
    let mut bytes = 0;
    for (count, name) in files.iter().enumerate() {
        // git lists a file that was deleted but not yet committed, and a submodule as a folder.
        let Ok(metadata) = folder.join(name).symlink_metadata() else { continue };
        if metadata.is_file() || metadata.is_symlink() {
            bytes += metadata.len();
            check_limits(count, bytes)?;
            builder
                .append_path_with_name(folder.join(name), name)
                .with_context(|| format!("cannot read {}", name.display()))?;
        }
    }
    builder.into_inner()?.finish()?;
    Ok(())
}

fn check_limits(files: usize, bytes: u64) -> Result<()> {
    ensure!(files < UNPACKED_FILES, "it has over {UNPACKED_FILES} files, which is the limit");
    ensure!(bytes <= UNPACKED_BYTES, "it holds over {}, which is the limit", mib(UNPACKED_BYTES));
    Ok(())
}

/// Judges by content, not by name. Gives the input back if it is not compressed.
pub(super) fn decompressor<'a, R: BufRead + 'a>(
    mut input: R,
) -> io::Result<Result<Box<dyn Read + 'a>, R>> {
    Ok(Ok(match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(input)),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::read::MultiBzDecoder::new(input)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new(input, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(input)?),
        [0x04, 0x22, 0x4d, 0x18, ..] => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
        _ => return Ok(Err(input)),
    }))
}

pub(super) fn is_tar(start: &[u8]) -> bool {
    start.get(257..262) == Some(b"ustar") && start[..257].contains(&0)
}

fn decompress(path: &Path) -> Result<Box<dyn Read>> {
    match decompressor(BufReader::new(File::open(path)?))? {
        Ok(decompressed) => Ok(decompressed),
        Err(file) if is_tar(file.buffer()) => Ok(Box::new(file)),
        Err(_) => {
            bail!("it is not a tar file, plain or compressed with gzip, bzip2, xz, lz4 or zstd")
        }
    }
}

pub(super) fn unpack(archive: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    let mut archive = tar::Archive::new(decompress(archive)?.take(2 * UNPACKED_BYTES));
    let mut bytes = 0;
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        bytes += entry.size();
        check_limits(count, bytes)?;
        ensure!(is_inside(&path), "{} lies outside the source tree", path.display());
        let is_clutter = |part: Component| {
            part.as_os_str() == ".git" || part.as_os_str().as_encoded_bytes().starts_with(b"._")
        };
        if path.components().any(is_clutter)
            || !matches!(kind, EntryType::Regular | EntryType::Symlink | EntryType::Link)
        {
            continue;
        }
        entry.unpack_in(to)?;
        if kind == EntryType::Regular {
            normalise(&to.join(path), entry.header().mode()?)?;
        }
    }
    // Reading to the end checks the compression's checksum.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(())
}

/// The account that builds must be able to read a file, and a time in the future would confuse make.
fn normalise(path: &Path, mode: u32) -> io::Result<()> {
    let mode = if mode & 0o100 == 0 { 0o644 } else { 0o755 };
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    let latest = SystemTime::now() - Duration::from_secs(2);
    if fs::metadata(path)?.modified()? > latest {
        File::open(path)?.set_modified(latest)?;
    }
    Ok(())
}

pub(super) fn is_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub(super) fn is_disk_trouble(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| {
        matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    })
}
