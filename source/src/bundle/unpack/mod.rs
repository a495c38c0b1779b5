//! Opens folders, archives and compressed files, judged by content, down to their texts.

mod mail;

use super::{Piece, label};
use crate::{archive, input};
use anyhow::{Context, Result, ensure};
use pgduel_model::limits::{self, BUNDLE_BYTES, BUNDLE_DEPTH, BUNDLE_FILES};
use std::io::{Cursor, Read};
use std::path::Path;

#[derive(Default)]
pub(crate) struct Unpacker {
    pieces: Vec<Piece>,
    bytes: u64,
    files: usize,
    depth: usize,
}

/// Why a name within a folder, an archive or a mail is not even opened.
fn passed_over(name: &str) -> Option<&'static str> {
    name.split(['/', '\\']).filter(|part| !["", "."].contains(part)).find_map(|part| match part {
        "__MACOSX" => Some("it is macOS's metadata"),
        "regression.diffs" => Some("it is the output of tests"),
        _ if part.starts_with('.') => Some("it is hidden"),
        _ if part.to_lowercase().contains("nocfbot") => {
            Some("it is marked nocfbot; name it directly to apply it")
        }
        _ => None,
    })
}

impl Unpacker {
    pub(crate) fn of_bytes(name: &str, text: Vec<u8>) -> Result<Vec<Piece>> {
        let mut unpacker = Self::default();
        unpacker.open(Piece {
            name: name.to_owned(),
            text,
            is_direct: true,
            ..Piece::default()
        })?;
        Ok(unpacker.pieces)
    }

    pub(crate) fn of_folder(name: &str, folder: &Path) -> Result<Vec<Piece>> {
        let mut unpacker = Self::default();
        unpacker.folder(name, folder)?;
        Ok(unpacker.pieces)
    }

    fn count_file(&mut self) -> Result<()> {
        self.files += 1;
        ensure!(
            self.files <= BUNDLE_FILES,
            "it holds over {BUNDLE_FILES} files and mails, which is the limit"
        );
        Ok(())
    }

    fn read(&mut self, name: &str, content: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut within_limit = content.take(BUNDLE_BYTES + 1 - self.bytes);
        let read = within_limit.read_to_end(&mut bytes);
        self.bytes += read.with_context(|| format!("{name} is damaged or cut short"))? as u64;
        ensure!(
            self.bytes <= BUNDLE_BYTES,
            "it unpacks to over {}, which is the limit",
            limits::mib(BUNDLE_BYTES)
        );
        Ok(bytes)
    }

    fn nested(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.depth += 1;
        ensure!(
            self.depth <= BUNDLE_DEPTH,
            "it is nested over {BUNDLE_DEPTH} deep, which is the limit"
        );
        work(self).map(|()| self.depth -= 1)
    }

    fn open(&mut self, piece: Piece) -> Result<()> {
        self.nested(|this| {
            if let Ok(decompressed) = archive::decompressor(&piece.text[..])? {
                let text = this.read(&piece.name, decompressed)?;
                return this.open(Piece { text, ..piece });
            }
            let members = match &piece.text[..] {
                [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => this.zip(&piece.text),
                bytes if archive::is_tar(bytes) => this.tar(bytes),
                _ => return mail::open(this, piece),
            };
            let mut members = members.with_context(|| format!("cannot unpack {}", piece.name))?;
            members.sort_by_cached_key(|(name, _)| label::natural_order(name));
            let piece = Piece { depth: piece.depth + 1, ..piece };
            members.into_iter().try_for_each(|(name, bytes)| {
                ensure!(
                    archive::is_inside(Path::new(&name)),
                    "{} holds {name}, which lies outside it",
                    piece.name
                );
                this.member(&piece, &name, bytes)
            })
        })
    }

    /// `None` stands for what is not a plain file.
    fn member(&mut self, parent: &Piece, name: &str, bytes: Option<Vec<u8>>) -> Result<()> {
        let path = format!("{}/{}", parent.name, limits::clip(name.trim_start_matches("./"), 300));
        match (passed_over(name), bytes) {
            (None, Some(text)) => {
                return self.open(Piece {
                    name: path,
                    text,
                    mail: parent.mail,
                    depth: parent.depth + name.trim_start_matches("./").matches('/').count(),
                    ..Piece::default()
                });
            }
            (None, None) => {
                ensure!(
                    !label::is_patch_name(name),
                    "{path} is a link, not a file. Pack the patch itself."
                );
                self.pieces.push(Piece::skipped(&path, "it is not a plain file"))
            }
            (Some(reason), _) => self.pieces.push(Piece::skipped(&path, reason)),
        }
        Ok(())
    }

    fn zip(&mut self, bytes: &[u8]) -> Result<Vec<(String, Option<Vec<u8>>)>> {
        let mut zip =
            zip::ZipArchive::new(Cursor::new(bytes)).context("it is damaged or cut short")?;
        let mut members = Vec::new();
        for index in 0..zip.len() {
            self.count_file()?;
            let entry = zip.by_index(index)?;
            let name = entry.name()?.replace('\\', "/");
            if !entry.is_dir() {
                let bytes = entry.is_file().then(|| self.read(&name, entry)).transpose()?;
                members.push((name, bytes));
            }
        }
        Ok(members)
    }

    fn tar(&mut self, bytes: &[u8]) -> Result<Vec<(String, Option<Vec<u8>>)>> {
        // The reader would take an end between two members for the real one.
        ensure!(bytes.ends_with(&[0; 1024]), "it is cut short");
        let mut members = Vec::new();
        for entry in tar::Archive::new(bytes).entries()? {
            self.count_file()?;
            let entry = entry?;
            let (name, kind) =
                (entry.path()?.to_string_lossy().into_owned(), entry.header().entry_type());
            if !kind.is_dir() && !kind.is_pax_global_extensions() {
                let bytes = kind.is_file().then(|| self.read(&name, entry)).transpose()?;
                members.push((name, bytes));
            }
        }
        Ok(members)
    }

    fn folder(&mut self, name: &str, folder: &Path) -> Result<()> {
        let parent = Piece { name: name.to_owned(), depth: self.depth + 1, ..Piece::default() };
        let mut names = Vec::new();
        for entry in std::fs::read_dir(folder)
            .with_context(|| format!("cannot read {}", folder.display()))?
        {
            self.count_file()?;
            names.push(entry?.file_name());
        }
        names.sort_by_cached_key(|name| label::natural_order(&name.to_string_lossy()));
        for name in names {
            let (path, name) = (folder.join(&name), name.to_string_lossy());
            let is_wanted = passed_over(&name).is_none();
            if is_wanted && path.is_dir() {
                self.nested(|this| this.folder(&format!("{}/{name}", parent.name), &path))?;
            } else {
                let read =
                    || self.read(&name, &input::read_limited(&path, limits::PATCH_BYTES)?[..]);
                let bytes = (is_wanted && path.is_file()).then(read).transpose()?;
                self.member(&parent, &name, bytes)?;
            }
        }
        Ok(())
    }
}
