//! A folder of files named by their hash, and their transfer in chunks.

use crate::{parse, scratch, wire::Chunk};
use pgduel_model::{Digest, Hasher, limits};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

/// Well under gRPC's 4 MiB limit on a message.
const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct Files {
    folder: PathBuf,
}

/// A file that takes its name, and so becomes visible, only once it is whole and on disk.
pub struct Partial<'a> {
    folder: &'a Path,
    file: NamedTempFile,
    hasher: Hasher,
    size: u64,
}

impl Files {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        scratch::sweep(&folder);
        Ok(Self { folder })
    }

    pub fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.path(digest).is_file()
    }

    pub fn all(&self) -> Vec<Digest> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    /// Opens a file, and marks it as recently used.
    pub fn touch(&self, digest: Digest) -> io::Result<File> {
        let file = File::open(self.path(digest))?;
        file.set_modified(std::time::SystemTime::now()).map(|()| file)
    }

    pub fn create(&self) -> io::Result<Partial<'_>> {
        let file = scratch::file(&self.folder)?;
        Ok(Partial { folder: &self.folder, file, hasher: Hasher::default(), size: 0 })
    }

    pub fn add(&self, mut content: impl Read) -> io::Result<Digest> {
        let mut partial = self.create()?;
        io::copy(&mut content, &mut partial)?;
        partial.finish()
    }

    /// A read error ends the stream early, which the receiver sees by the hash.
    pub fn send(&self, digest: Digest) -> Result<ReceiverStream<Chunk>, Status> {
        let mut file = File::open(self.path(digest))
            .map_err(|_| Status::not_found(format!("there is no file {digest}")))?;
        let mut chunk =
            Chunk { sha256: digest.to_string(), size: file.metadata()?.len(), data: Vec::new() };
        let (sender, receiver) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            while let Ok(read) = (&mut file).take(CHUNK_BYTES).read_to_end(&mut chunk.data) {
                if sender.blocking_send(std::mem::take(&mut chunk)).is_err() || read == 0 {
                    break;
                }
            }
        });
        Ok(ReceiverStream::new(receiver))
    }

    /// Stores a sent file, if `admit` accepts its announced size.
    pub async fn receive(
        &self,
        mut chunks: Streaming<Chunk>,
        admit: impl FnOnce(u64) -> Result<(), Status>,
    ) -> Result<(), Status> {
        let first =
            chunks.message().await?.ok_or_else(|| Status::invalid_argument("no file was sent"))?;
        let (digest, size): (Digest, _) = (parse(&first.sha256)?, first.size);
        if size > limits::DATA_BYTES {
            return Err(Status::invalid_argument(too_large()));
        }
        admit(size)?;
        let mut partial = self.create().map_err(cannot_store)?;
        let mut next = Some(first);
        while let Some(chunk) = next.filter(|_| partial.size <= size) {
            partial.write_all(&chunk.data).map_err(cannot_store)?;
            next = chunks.message().await?;
        }
        if partial.size != size || std::mem::take(&mut partial.hasher).finish() != digest {
            return Err(Status::data_loss(format!("the file {digest} arrived damaged")));
        }
        partial.keep_as(digest).map_err(cannot_store)
    }
}

impl Partial<'_> {
    pub fn finish(mut self) -> io::Result<Digest> {
        let digest = std::mem::take(&mut self.hasher).finish();
        self.keep_as(digest).map(|()| digest)
    }

    fn keep_as(self, digest: Digest) -> io::Result<()> {
        let path = self.folder.join(digest.to_string());
        if path.is_file() {
            return Ok(());
        }
        self.file.as_file().sync_all()?;
        self.file.persist(path)?;
        File::open(self.folder)?.sync_all()
    }
}

impl Write for Partial<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.size + bytes.len() as u64 > limits::DATA_BYTES {
            return Err(io::Error::other(too_large()));
        }
        let written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn too_large() -> String {
    format!("the file is over the limit of {}", limits::mib(limits::DATA_BYTES))
}

fn cannot_store(error: io::Error) -> Status {
    Status::resource_exhausted(format!("cannot store the file: {error}"))
}
