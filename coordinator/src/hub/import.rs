//! Takes in a job that was measured elsewhere.

use super::{Hub, Result, internal};
use crate::store::Batch;
use pgduel_model::event::Filed;
use pgduel_model::job::{Job, Lease, Origin};
use pgduel_model::results::JobRecord;
use pgduel_proto::wire::Imported;
use tonic::Status;

/// A job keeps its id where that is free, unless the id would leave no room for later jobs.
const KEPT_IDS: std::ops::Range<u64> = 1..1 << 32;

impl Hub {
    pub(crate) fn import(&self, job: Job, entries: Vec<Filed>) -> Result<Imported> {
        let plan = self
            .store
            .plan(job.plan)
            .map_err(|error| Status::invalid_argument(format!("{error:#}")))?;
        let JobRecord { job, entries, .. } =
            JobRecord::checked(job, plan, entries).map_err(Status::invalid_argument)?;
        let _alone = self.writable_state()?;
        let id = match self.store.job_with_uid(job.uid).map_err(internal)? {
            Some(known) if self.is_superseded(&known, &job, entries.len()) => known.id,
            Some(known) => return Ok(Imported { job: known.id.0, changed: false }),
            None if KEPT_IDS.contains(&job.id.0)
                && self.store.job(job.id).map_err(internal)?.is_none() =>
            {
                job.id
            }
            None => self.store.next_job_id().map_err(internal)?,
        };
        let mut batch = Batch::default();
        (0..).zip(&job.tasks).for_each(|(index, task)| batch.task(id, index, task));
        batch.job(&Job { id, origin: Origin::Import, ..job });
        batch.retire(id);
        for Filed { task, attempt, sequence, entry } in entries {
            batch.entry(Lease { job: id, task, attempt }, sequence, &entry);
        }
        self.check_room(2 * batch.bytes())?;
        self.commit(batch).map(|()| Imported { job: id.0, changed: true })
    }

    /// A later export of a job that was still under way replaces the earlier one.
    fn is_superseded(&self, known: &Job, offered: &Job, entries: usize) -> bool {
        let progress = |job: &Job, entries: usize| (entries, job.state().is_final());
        known.origin == Origin::Import
            && (known.plan, known.tasks.len()) == (offered.plan, offered.tasks.len())
            && progress(offered, entries)
                > progress(known, self.store.entries(known.id, None).count())
    }
}
