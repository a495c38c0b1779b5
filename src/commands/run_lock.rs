//! One `run` at a time in a folder. One that waits has no job yet, so it leaves a note for `jobs`.

use crate::output::say;
use anyhow::{Context, Result};
use pgduel_model::event::unix_seconds;
use pgduel_model::job::{JobId, LOCAL_AGENT, State};
use pgduel_proto::scratch;
use pgduel_proto::wire::{JobStatus, TaskStatus};
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{io::Write, os::unix::fs::FileExt};

const LOCK: &str = "run.lock";
const NOTES: &str = "waiting";

pub(super) struct RunLock(File);

fn holder(dir: &Path) -> String {
    let said = fs::read_to_string(dir.join(LOCK)).unwrap_or_default();
    format!("another `pgduel run` in this folder{said}")
}

impl RunLock {
    /// `name` is that of the job to come.
    pub(super) async fn take(dir: &Path, name: &str) -> Result<Self> {
        let open = || {
            fs::create_dir_all(dir).and_then(|()| {
                File::options().create(true).truncate(false).write(true).open(dir.join(LOCK))
            })
        };
        let lock = open().with_context(|| {
            format!("cannot use {} (choose another place with --dir)", dir.display())
        })?;
        if lock.try_lock().is_err() {
            fs::create_dir_all(dir.join(NOTES))?;
            let mut note = scratch::file(&dir.join(NOTES))?;
            note.write_all(name.as_bytes())?;
            let mut said = String::new();
            while lock.try_lock().is_err() {
                if said != holder(dir) {
                    said = holder(dir);
                    say(&format!("waiting for {said} to end"));
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
        lock.set_len(0)?;
        scratch::sweep(&dir.join(NOTES));
        Ok(Self(lock))
    }

    pub(super) fn announce(&self, job: JobId, name: &str) {
        self.0
            .write_all_at(
                format!(" (job {job}, {name}, process {})", std::process::id()).as_bytes(),
                0,
            )
            .ok();
    }
}

/// Each as a job with the number 0. The note of a run that was killed is no longer locked.
pub(super) fn waiting(dir: &Path) -> Vec<JobStatus> {
    let status = |entry: fs::DirEntry| {
        File::open(entry.path()).ok()?.try_lock_shared().err()?;
        let task = TaskStatus {
            host: LOCAL_AGENT.into(),
            state: State::Queued.to_string(),
            waiting: format!("for {}", holder(dir)),
            ..Default::default()
        };
        Some(JobStatus {
            name: fs::read_to_string(entry.path()).ok()?,
            state: task.state.clone(),
            submitter: pgduel_coordinator::owner_name(),
            submitted_at: unix_seconds(
                entry.metadata().and_then(|it| it.modified()).unwrap_or(SystemTime::now()),
            ),
            tasks: vec![task],
            ..Default::default()
        })
    };
    fs::read_dir(dir.join(NOTES)).into_iter().flatten().flatten().filter_map(status).collect()
}
