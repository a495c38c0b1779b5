//! The copies beside sled, from which it can be rebuilt: an export of each finished job, and the list
//! of parties. gzip gives each its checksum.

use super::{Store, folder::Folder, key::Key};
use crate::export::{Reader, Writer};
use anyhow::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use pgduel_model::event::Filed;
use pgduel_model::job::{Job, JobId};
use pgduel_proto::Files;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};

fn compressed(to: &mut dyn Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut encoder = BufWriter::new(GzEncoder::new(to, Compression::fast()));
    write(&mut encoder)?;
    Ok(encoder.into_inner().map_err(io::IntoInnerError::into_error)?.try_finish()?)
}

impl Store {
    /// The export of one job. Entries that come meanwhile are left out.
    pub(crate) fn export(&self, job: &Job, to: &mut dyn Write) -> Result<()> {
        let mut writer = Writer::new(to, 1)?;
        let patches: std::collections::BTreeSet<_> =
            self.plan(job.plan).iter().flat_map(|plan| plan.patch_digests()).collect();
        // A file that is gone must not keep the samples from being saved.
        for file in patches.into_iter().chain([job.plan]) {
            if let Ok(content) = fs::read(self.files.path(file)) {
                writer.file(content)?;
            }
        }
        let mut counts = BTreeMap::new();
        for key in self.scan(Key::entries(job.id)).keys() {
            let [task, attempt, sequence] = Key::last_numbers(&key?);
            if job.has_attempt(task as u32, attempt as u32) {
                let (count, last) = counts.entry((task as u32, attempt as u32)).or_insert((0, 0));
                (*count, *last) = (*count + 1, sequence);
            }
        }
        writer.head(job.clone(), counts.values().map(|(count, _)| count).sum())?;
        for filed in self.entries_as::<Box<RawValue>>(job.id, None) {
            let filed @ Filed { task, attempt, sequence, .. } = &filed?;
            if counts.get(&(*task, *attempt)).is_some_and(|(_, last)| sequence <= last) {
                writer.entry(filed)?;
            }
        }
        Ok(())
    }

    pub(super) fn write_job(&self, job: &Job, to: &mut dyn Write) -> Result<()> {
        compressed(to, |to| self.export(job, to))
    }

    pub(super) fn write_parties(&self, to: &mut dyn Write) -> Result<()> {
        compressed(to, |to| Ok(serde_json::to_writer(to, &self.parties()?)?))
    }

    /// Writes a job's copy, or removes that of a job which is gone.
    pub(super) fn copy_job(&self, id: JobId) -> Result<()> {
        let path = self.folder.copy_of(id);
        match self.job(id)? {
            Some(job) => self.folder.replace(&path, |to| self.write_job(&job, to)),
            None if path.exists() => Ok(fs::remove_file(path)?),
            None => Ok(()),
        }
    }

    pub(super) fn copy_parties(&self) -> Result<()> {
        self.folder.replace(&self.folder.parties(), |to| self.write_parties(to))
    }
}

impl Folder {
    pub(super) fn read_parties(&self) -> Result<BTreeMap<String, String>> {
        Ok(serde_json::from_reader(BufReader::new(GzDecoder::new(File::open(self.parties())?)))?)
    }

    /// Reads it to its end, where the checksum is.
    pub(super) fn check_copy(&self, id: JobId) -> Result<()> {
        Ok(io::copy(&mut GzDecoder::new(File::open(self.copy_of(id))?), &mut io::sink())
            .map(drop)?)
    }

    /// The job, and a reader for its entries. Its plan and patches go into `files`.
    pub(super) fn read_copy<'a>(
        &self,
        id: JobId,
        files: &'a Files,
    ) -> Result<(Job, Reader<'a, impl BufRead + use<>>)> {
        let mut reader =
            Reader::new(BufReader::new(GzDecoder::new(File::open(self.copy_of(id))?)), files)?;
        let (job, _) =
            reader.next_head()?.filter(|(job, _)| job.id == id).context("it holds another job")?;
        Ok((job, reader))
    }
}
