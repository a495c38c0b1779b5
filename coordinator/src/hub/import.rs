//! Takes in a job that was measured elsewhere. Its entries wait in a file until all have come.

use super::{Hub, Result, internal};
use crate::store::in_pieces;
use pgduel_model::job::{Job, Origin};
use pgduel_model::{limits, results::EntryCheck};
use pgduel_proto::{from_json, wire::Imported};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use tonic::Status;

/// A job keeps its id where that is free, unless the id would leave no room for later jobs.
const KEPT_IDS: std::ops::Range<u64> = 1..1 << 32;
/// sled writes a page anew with each change, and the job gets a copy too.
const ROOM_FOR_A_BYTE: u64 = 6;

pub(crate) struct Arriving {
    job: Job,
    check: EntryCheck,
    entries: File,
    count: usize,
    bytes: u64,
}

impl Hub {
    /// The first document of all is the job.
    pub(crate) fn take_in(
        &self,
        arriving: Option<Arriving>,
        documents: Vec<String>,
    ) -> Result<Option<Arriving>> {
        let mut documents = documents.into_iter();
        let mut arriving = match arriving.ok_or_else(|| documents.next()) {
            Ok(arriving) => arriving,
            Err(None) => return Ok(None),
            Err(Some(json)) => {
                let job: Job = from_json(&json)?;
                let plan = self.uploaded_plan(job.plan)?;
                let check = EntryCheck::new(&job, &plan).map_err(Status::invalid_argument)?;
                let entries = self.store.scratch_file().map_err(internal)?;
                Arriving { job, check, entries, count: 0, bytes: 0 }
            }
        };
        let mut lines = String::new();
        for json in documents {
            arriving.check.see(&from_json(&json)?).map_err(Status::invalid_argument)?;
            lines += &(json.replace('\n', " ") + "\n");
            arriving.count += 1;
        }
        arriving.bytes += lines.len() as u64;
        if arriving.bytes > limits::IMPORT_BYTES {
            return Err(Status::invalid_argument(format!(
                "the job is over {}",
                limits::mib(limits::IMPORT_BYTES)
            )));
        }
        self.check_room(ROOM_FOR_A_BYTE * arriving.bytes)?;
        arriving.entries.write_all(lines.as_bytes())?;
        Ok(Some(arriving))
    }

    pub(crate) fn import(
        &self,
        Arriving { job, check, mut entries, count, .. }: Arriving,
    ) -> Result<Imported> {
        check.end().map_err(Status::invalid_argument)?;
        let _alone = self.writable_state()?;
        let known = self.store.job_with_uid(job.uid).map_err(internal)?;
        // An import that was killed may have left entries under an id.
        let is_free = || {
            self.store.job(job.id).map(|it| it.is_none() && self.store.count_entries(job.id) == 0)
        };
        let id = match &known {
            Some(known) if self.is_superseded(known, &job, count) => known.id,
            Some(known) => return Ok(Imported { job: known.id.0, changed: false }),
            None if KEPT_IDS.contains(&job.id.0) && is_free().map_err(internal)? => job.id,
            None => self.store.next_job_id().map_err(internal)?,
        };
        entries.rewind()?;
        let entries = BufReader::new(entries).lines().map(|line| Ok(serde_json::from_str(&line?)?));
        let written = in_pieces(&Job { id, origin: Origin::Import, ..job }, entries, |batch| {
            self.check_room(4 * ROOM_FOR_A_BYTE * batch.bytes())?;
            Ok(self.commit(batch)?)
        });
        if written.is_err() && known.is_none() && self.broken.borrow().is_none() {
            self.store.remove_entries(id).ok();
        }
        written.map_err(|error| error.downcast().unwrap_or_else(internal))?;
        Ok(Imported { job: id.0, changed: true })
    }

    /// A later export of a job that was still under way replaces the earlier one.
    fn is_superseded(&self, known: &Job, offered: &Job, entries: usize) -> bool {
        let progress = |job: &Job, entries: usize| (entries, job.state().is_final());
        known.origin == Origin::Import
            && (known.plan, known.tasks.len()) == (offered.plan, offered.tasks.len())
            && progress(offered, entries) > progress(known, self.store.count_entries(known.id))
    }
}
