//! Finds a store's damage, and rebuilds it from whatever is whole.

use super::folder::{FORMAT, Folder};
use super::opening::{Probe, is_unfinished};
use super::{
    Batch, OpenError, Store, database::Database, in_pieces, ledger, ledger::Ledger, lock::Lock,
};
use anyhow::{Context, Result};
use pgduel_model::Digest;
use pgduel_model::event::{Event, Filed, timestamp, unix_seconds};
use pgduel_model::job::{Job, JobId, Origin, State};
use pgduel_proto::Files;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    /// As far as they can be read.
    pub jobs: usize,
    pub damage: Vec<String>,
    /// After a repair: what could not be saved, and where the damaged files are.
    pub lost: Vec<String>,
    pub kept_in: Option<PathBuf>,
}

/// For a store that no process holds.
pub fn verify(dir: &Path, repairs: bool) -> Result<Findings, OpenError> {
    let folder = Folder::within(dir);
    if folder.format()? == Some(1) || is_unfinished(&folder) {
        Store::open(dir)?;
    }
    let lock = Lock::take(dir, &folder.0)?;
    let mut inspection = Inspection::of(&folder)?;
    if repairs && !inspection.findings.damage.is_empty() {
        inspection.repair(&folder, lock).context("cannot repair the store")?;
    }
    Ok(inspection.findings)
}

impl Store {
    /// No commit may come meanwhile.
    pub(crate) fn verify(&self) -> Result<Findings> {
        Ok(Inspection::of(&self.folder)?.findings)
    }
}

struct Inspection {
    findings: Findings,
    ledger: Option<Ledger>,
    probe: Probe,
    /// Besides sled.
    damaged_files: Vec<PathBuf>,
}

impl Inspection {
    fn of(folder: &Folder) -> Result<Self> {
        let ledger = Ledger::read(folder);
        let probe = Probe::of(folder, ledger)?;
        let mut faulty = Vec::new();
        faulty.extend(folder.format()?.is_none().then(|| folder.0.join("format")));
        faulty.extend(ledger.is_none().then(|| folder.ledger()));
        faulty.extend(folder.read_parties().is_err().then(|| folder.parties()));
        let (mut copies, mut files) = (BTreeSet::from_iter(folder.copied_jobs()), BTreeSet::new());
        let (mut jobs, stored) = (copies.len(), Files::open(folder.files())?);
        if let Some(database) = probe.database.as_ref().filter(|_| probe.damage.is_none()) {
            let all: Vec<_> = database.all_jobs().collect::<Result<_>>()?;
            let tally = database.tally()?;
            let has_caught_up = ledger.is_some_and(|it| it.commits == tally.commits);
            jobs = all.len();
            for job in all {
                // After a kill, the next start writes those that are due.
                let is_due = !has_caught_up && tally.copies_due.contains(&job.id);
                if database.is_retired(job.id)? && !is_due {
                    copies.insert(job.id);
                }
                if files.insert(job.plan) {
                    let plan = fs::read_to_string(stored.path(job.plan))
                        .ok()
                        .and_then(|text| text.parse::<pgduel_model::plan::Plan>().ok());
                    files.extend(plan.iter().flat_map(|plan| plan.patch_digests()));
                }
            }
        }
        copies.retain(|job| folder.check_copy(*job).is_err());
        faulty.extend(copies.into_iter().map(|job| folder.copy_of(job)));
        files.extend(stored.all());
        let is_whole = |file: &Digest| {
            File::open(stored.path(*file)).and_then(Digest::of_stream).is_ok_and(|it| it == *file)
        };
        faulty
            .extend(files.into_iter().filter(|file| !is_whole(file)).map(|file| stored.path(file)));
        let describe = |path: &PathBuf| {
            let state = if path.exists() { "damaged" } else { "missing" };
            format!("{} is {state}", path.strip_prefix(&folder.0).unwrap_or(path).display())
        };
        let damage = probe.damage.iter().cloned().chain(faulty.iter().map(describe)).collect();
        let findings = Findings { jobs, damage, ..Findings::default() };
        Ok(Self { findings, ledger, probe, damaged_files: faulty })
    }

    /// If this is killed, the store is still damaged, and can be repaired again.
    fn repair(&mut self, folder: &Folder, lock: Lock) -> Result<()> {
        let kept = tempfile::TempDir::with_prefix_in(
            format!("damaged-{:.10}-", timestamp(unix_seconds(std::time::SystemTime::now()))),
            &folder.0,
        )?
        .keep();
        for path in self.damaged_files.iter().filter(|path| path.exists()) {
            fs::rename(path, kept.join(path.file_name().unwrap_or_default()))?;
        }
        let is_whole = self.probe.damage.is_none() && self.ledger.is_some();
        let rebuilt = rebuild(
            folder,
            self.probe.database.as_ref(),
            is_whole,
            self.ledger.unwrap_or_default(),
            &mut self.findings.lost,
        )?;
        if folder.sled().exists() {
            fs::rename(folder.sled(), kept.join("sled"))?;
        }
        let store = adopt(folder, rebuilt, lock)?;
        self.findings.jobs = 0;
        for job in store.all_jobs().collect::<Result<Vec<_>>>()? {
            let has = |file| store.files.has(file);
            if let Ok(plan) = store.plan(job.plan)
                && plan.patch_digests().all(has)
            {
                self.findings.jobs += 1;
                let lacks_input = !plan.uploads(job.origin == Origin::Run).into_iter().all(has);
                if lacks_input && !store.is_retired(job.id)? {
                    self.findings.lost.push(format!(
                        "a source or a data file of job {}; cancel it, and submit it again",
                        job.id
                    ));
                }
            } else {
                self.findings.lost.push(format!("job {}, whose plan or patch is gone", job.id));
                store.remove_job(&job)?;
            }
        }
        self.findings.kept_in = Some(kept);
        Ok(())
    }
}

/// Puts a rebuilt sled in its place, and writes all copies anew.
pub(super) fn adopt(folder: &Folder, rebuilt: tempfile::TempDir, lock: Lock) -> Result<Store> {
    fs::rename(rebuilt.keep(), folder.sled())?;
    let store = Store::on(folder, lock)?;
    store.copy_everything()?;
    folder.set_format(FORMAT)?;
    store.ready()
}

/// A new sled, in a scratch folder. `old` has the last word if it `is_whole`, and otherwise the copies.
pub(super) fn rebuild(
    folder: &Folder,
    old: Option<&Database>,
    is_whole: bool,
    ledger: Ledger,
    lost: &mut Vec<String>,
) -> Result<tempfile::TempDir> {
    let (scratch, files) = (folder.scratch()?, Files::open(folder.files())?);
    let new = Database::open(scratch.path().to_owned())?;
    let write = |batch| new.write(batch).map(drop);

    // A damaged sled may have lost a revocation, so it is never asked.
    let parties = old.filter(|_| is_whole).map_or_else(|| folder.read_parties(), Database::parties);
    if parties.is_err() {
        lost.push("the fleet's authority and all enrolments; enroll each party again".into());
    }
    let mut batch = Batch::default();
    parties.unwrap_or_default().into_iter().for_each(|(key, value)| batch.put_raw(key, value));
    write(batch)?;

    let attempts = |job: &Job| job.tasks.iter().map(|task| task.attempts.len()).sum::<usize>();
    let is_consistent = old.is_some_and(|old| old.matches_its_tally().unwrap_or(false));
    let mut saved = BTreeSet::new();
    for id in folder.copied_jobs() {
        // Reading a copy also brings back its plan and its patches.
        if let Ok((job, mut reader)) = folder.read_copy(id, &files)
            && !is_whole
        {
            // A job that was resumed keeps its old copy until it ends again.
            if old
                .and_then(|old| old.job(id).ok()?)
                .is_some_and(|later| attempts(&later) > attempts(&job))
            {
                if is_consistent {
                    continue;
                }
                lost.push(format!("what job {id} has measured since it was resumed"));
            }
            let entries = std::iter::from_fn(|| reader.next_entry().transpose());
            in_pieces(&reopened(job), entries, write)?;
            saved.insert(id);
        }
    }
    let readable = old.into_iter().flat_map(|old| old.all_jobs().map_while(Result::ok));
    for job in readable.filter(|job| !saved.contains(&job.id)).collect::<Vec<_>>() {
        let entries = old.into_iter().flat_map(|old| old.entries(job.id, None));
        if is_whole {
            in_pieces(&job, entries, write)?;
        } else if !job.tasks.is_empty() {
            let (job, entries) = salvaged(job.clone(), entries.map_while(Result::ok));
            in_pieces(&job, entries.into_iter().map(Ok), write)?;
            lost.extend((job.state() == State::Queued).then(|| {
                format!("perhaps the latest results of job {}, which is queued again", job.id)
            }));
        } else {
            continue;
        }
        saved.insert(job.id);
    }
    let tally = old.and_then(|it| it.tally().ok()).unwrap_or_default();
    let last_job = ledger.last_job.max(tally.last_job);
    lost.extend(
        gaps(&saved, last_job)
            .filter(|_| !is_whole)
            .map(|ids| format!("{ids}, unless pruned earlier: there is no copy")),
    );
    new.start_tally(ledger.commits + 1, last_job)?;
    drop(new);
    ledger::await_close(scratch.path()).map(|()| scratch)
}

/// No agent can go on with an attempt whose last entries may be gone.
fn reopened(mut job: Job) -> Job {
    for task in job.tasks.iter_mut().filter(|_| job.origin != Origin::Import) {
        task.attempts.iter_mut().for_each(|attempt| attempt.open = false);
        if task.state == State::Running {
            task.state = State::Queued;
        }
    }
    job
}

/// Each attempt's entries up to the first gap. A task is done only if they say so.
fn salvaged(job: Job, entries: impl Iterator<Item = Filed>) -> (Job, Vec<Filed>) {
    let (mut job, mut kept) = (reopened(job), Vec::<Filed>::new());
    for filed in entries.filter(|it| job.has_attempt(it.task, it.attempt)) {
        let follows = |last: &Filed| {
            (last.task, last.attempt, last.sequence + 1)
                == (filed.task, filed.attempt, filed.sequence)
        };
        if filed.sequence == 0 || kept.last().is_some_and(follows) {
            kept.push(filed);
        }
    }
    for (index, task) in (0..).zip(&mut job.tasks).filter(|(_, task)| task.state == State::Done) {
        let last = kept.iter().rfind(|it| it.task == index);
        if !last.is_some_and(|last| matches!(last.entry.event, Event::Ended(_))) {
            task.state = State::Queued;
        }
    }
    (job, kept)
}

fn gaps(present: &BTreeSet<JobId>, last: u64) -> impl Iterator<Item = String> {
    let ids: Vec<_> =
        [0].into_iter().chain(present.iter().map(|id| id.0)).chain([last + 1]).collect();
    let ranges: Vec<_> =
        ids.array_windows().map(|[before, after]| (before + 1, after.saturating_sub(1))).collect();
    ranges.into_iter().filter(|(first, last)| first <= last).map(|(first, last)| {
        if first == last { format!("job {first}") } else { format!("jobs {first} to {last}") }
    })
}
