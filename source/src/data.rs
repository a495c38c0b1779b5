//! A setup's dumps, scripts and data files: into the cache, and out again. All are streamed.

use super::{Cache, archive, includes, input::check_size, pin::file_name};
use anyhow::{Context, Result, ensure};
use pgduel_model::plan::{DataFile, Script, ScriptKind};
use pgduel_model::{Digest, decoded, limits, sql};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

/// Enough to see what a file is.
const START_BYTES: u64 = 1024;
/// Enough to hold what a dump says of its database.
const HEAD_BYTES: u64 = 64 << 10;
const CONTENTS: &str = "toc.dat";

/// A file's content, and whether that was compressed.
fn unpacked(file: File) -> io::Result<(Box<dyn Read>, bool)> {
    Ok(match archive::decompressor(BufReader::new(file))? {
        Ok(content) => (content, true),
        Err(plain) => (Box::new(plain), false),
    })
}

impl Cache {
    pub(super) fn add_data(&self, path: &Path) -> Result<DataFile> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        check_size(path.display(), file.metadata()?.len(), limits::DATA_BYTES)?;
        let digest = self
            .files
            .add(BufReader::with_capacity(1 << 20, file))
            .with_context(|| format!("cannot keep {}", path.display()))?;
        self.data_file(path, digest)
    }

    fn data_file(&self, path: &Path, digest: Digest) -> Result<DataFile> {
        // Pinning the other inputs may take longer than the cache's grace.
        self.hold(&[digest]);
        let bytes = self.files.path(digest).metadata()?.len();
        Ok(DataFile { name: file_name(path), digest, bytes })
    }

    /// Unless `always`, `None` for a file that pgduel can run as SQL. The user would run psql in `start_folder`.
    pub(super) fn add_script(
        &self,
        path: &Path,
        start_folder: &Path,
        always: bool,
    ) -> Result<Option<Script>> {
        if path.is_dir() {
            let file = self.add_folder(path)?;
            return Ok(Some(Script { file, kind: ScriptKind::Folder, includes: Vec::new() }));
        } else if !always && !path.is_file() {
            return Ok(None);
        }
        // From the copy, for a pipe can be read only once.
        let file = self.add_data(path)?;
        let (content, is_compressed) = unpacked(File::open(self.files.path(file.digest))?)?;
        let mut start = Vec::new();
        decoded(content)
            .take(START_BYTES)
            .read_to_end(&mut start)
            .with_context(|| format!("{} is damaged", path.display()))?;
        let is_dump = |line: &str| {
            let kind = line.trim_end().strip_prefix("-- PostgreSQL database ");
            matches!(kind, Some("dump" | "cluster dump"))
        };
        let kind = match &start[..] {
            start if start.starts_with(b"PGDMP") => ScriptKind::Archive,
            start if archive::is_tar(start) => ScriptKind::Folder,
            start if String::from_utf8_lossy(start).lines().any(is_dump) => ScriptKind::PlainDump,
            _ => ScriptKind::Psql,
        };
        ensure!(!start.is_empty() || !always, "{} is empty", path.display());
        // What is not UTF-8 is then refused as such.
        let is_sql = || {
            crate::read_text(path)
                .map_or(true, |text| !sql::needs_psql(&text.replace("\r\n", "\n")))
        };
        let is_small = !is_compressed && file.bytes <= limits::SPEC_BYTES;
        if !always && kind == ScriptKind::Psql && is_small && is_sql() {
            return Ok(None);
        }
        let mut script = Script { file, kind, includes: Vec::new() };
        if kind == ScriptKind::Psql {
            script.includes = includes::find(self, &script.file, path, start_folder)?;
        }
        Ok(Some(script))
    }

    fn add_folder(&self, folder: &Path) -> Result<DataFile> {
        ensure!(
            folder.join(CONTENTS).is_file(),
            "{} is a folder, but no dump: it has no toc.dat",
            folder.display()
        );
        let mut paths =
            fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();
        let sizes = paths.iter().filter_map(|path| path.metadata().ok()).map(|it| it.len());
        check_size(folder.display(), sizes.sum(), limits::DATA_BYTES)?;
        let mut packed = tar::Builder::new(self.files.create()?);
        packed.mode(tar::HeaderMode::Deterministic);
        for path in paths.iter().filter(|path| path.is_file()) {
            packed
                .append_path_with_name(path, file_name(path))
                .with_context(|| format!("cannot read {}", path.display()))?;
        }
        self.data_file(folder, packed.into_inner()?.finish()?)
    }

    pub fn open_data(&self, file: &DataFile) -> Result<File> {
        File::open(self.files.path(file.digest))
            .with_context(|| format!("{} is no longer in the cache", file.name))
    }

    /// Without its compression.
    pub fn open_script(&self, file: &DataFile) -> Result<Box<dyn Read>> {
        Ok(unpacked(self.open_data(file)?)?.0)
    }

    /// The start of a script's text, or of an archive's table of contents.
    pub fn head(&self, script: &Script) -> Result<Vec<u8>> {
        let (content, mut head) = (self.open_script(&script.file)?, Vec::new());
        if script.kind != ScriptKind::Folder {
            decoded(content).take(HEAD_BYTES).read_to_end(&mut head)?;
            return Ok(head);
        }
        for entry in tar::Archive::new(content).entries()? {
            let entry = entry?;
            if entry.path()?.ends_with(CONTENTS) {
                entry.take(HEAD_BYTES).read_to_end(&mut head)?;
                break;
            }
        }
        Ok(head)
    }
}

/// For a script of the kind `Folder`. Returns the folder that pg_restore takes, from `to`.
pub fn unpack_dump(packed: impl Read, to: &Path) -> Result<PathBuf> {
    let mut dumps = Vec::new();
    fs::create_dir(to)?;
    for entry in tar::Archive::new(packed).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.unpack_in(to)? {
            let path = entry.path()?;
            dumps.extend(path.parent().filter(|_| path.ends_with(CONTENTS)).map(Path::to_owned));
        }
    }
    let count = dumps.len();
    ensure!(count == 1, "it holds {count} files named {CONTENTS}, and a dump has one");
    Ok(dumps.remove(0))
}
