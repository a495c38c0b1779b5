//! An index of what the jobs of `track` have found, so that a series is read without its samples.

use super::{Batch, Store, key::Key};
use anyhow::Result;
use pgduel_model::history::Mark;
use pgduel_model::job::JobId;
use pgduel_model::results::JobRecord;

impl Store {
    /// It is derived, so it needs no copy, and the ledger may follow later.
    pub(super) fn index(&self, jobs: &[JobId]) -> Result<()> {
        let mut batch = Batch::default();
        for id in jobs {
            let Some(job) = self.job(*id)? else { continue };
            if let Some(plan) = self.plan(job.plan).ok().filter(|plan| plan.tracking.is_some()) {
                let record = JobRecord {
                    entries: self.entries(*id, None).collect::<Result<_>>()?,
                    job,
                    plan,
                };
                batch.put(Key::marks(Some(&record.job.name)).and(id.0), &Mark::all(&record));
            }
        }
        if batch.bytes() > 0 {
            self.write(batch)?;
        }
        Ok(())
    }

    /// For each job, a JSON list.
    pub(crate) fn marks(
        &self,
        series: Option<&str>,
    ) -> impl Iterator<Item = Result<String>> + use<> {
        self.scan(Key::marks(series)).values().map(|value| Ok(String::from_utf8(value?.to_vec())?))
    }
}
