//! How a task tells what happens: events for the store, progress for the eye, and where time goes.

use crate::outbox::Outbox;
use pgduel_model::event::{Doubt, Entry, Event, Fault, Progress, Seconds, Warning, unix_seconds};
use pgduel_model::plan::Measure;
use pgduel_model::{Secrets, limits};
use std::cell::{Cell, RefCell};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};
use tokio::sync::watch;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
const MAX_MESSAGE_BYTES: usize = 8000;

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Build,
    Fixture,
    Reset,
    Measure,
}

pub(crate) struct Journal {
    outbox: Arc<Outbox>,
    progress: watch::Sender<Progress>,
    progress_at: Cell<Instant>,
    started: Cell<Instant>,
    spent: Cell<Seconds>,
    warned: RefCell<Vec<Warning>>,
    /// Of the point at hand, each with the names of its measures. Without any, it is for all.
    doubts: RefCell<Vec<(Vec<String>, Doubt)>>,
    finished: RefCell<String>,
    secrets: RefCell<Secrets>,
}

/// An error with its causes, short enough for one entry.
pub(crate) fn message(error: &anyhow::Error) -> String {
    limits::clip(&format!("{error:#}"), MAX_MESSAGE_BYTES)
}

impl Journal {
    pub(crate) fn new(outbox: Arc<Outbox>, progress: watch::Sender<Progress>) -> Self {
        let now = Cell::new(Instant::now());
        Self {
            outbox,
            progress,
            progress_at: now.clone(),
            started: now,
            spent: Cell::default(),
            warned: RefCell::default(),
            doubts: RefCell::default(),
            finished: RefCell::default(),
            secrets: RefCell::default(),
        }
    }

    /// Keeps these out of all later entries and progress.
    pub(crate) fn keep(&self, secrets: Secrets) {
        self.secrets.replace(secrets);
    }

    pub(crate) fn public(&self, text: &str) -> String {
        self.secrets.borrow().hide(text)
    }

    pub(crate) fn record(&self, event: Event) {
        self.record_with(event, None);
    }

    pub(crate) fn record_with(&self, mut event: Event, blame: Option<(Fault, Vec<usize>)>) {
        self.secrets.borrow().hide_in_event(&mut event);
        let spent = Seconds { total: self.seconds(), ..self.spent.get() };
        let (fault, arms) = blame.unzip();
        let entry =
            Entry { fault, arms, ..Entry::new(unix_seconds(SystemTime::now()), spent, event) };
        self.outbox.push(pgduel_proto::to_json(&entry));
    }

    pub(crate) fn log(&self, line: impl AsRef<str>) {
        self.record(Event::Log(limits::clip(line.as_ref(), MAX_MESSAGE_BYTES)));
    }

    pub(crate) fn warn(&self, warning: Warning) {
        if !self.warned.borrow().contains(&warning) {
            self.warned.borrow_mut().push(warning.clone());
            self.record(Event::Warning(warning));
        }
    }

    /// For the rows that have all those `arms`, of those `measures`. Without a measure, it is for all of the point's.
    pub(crate) fn withhold<'a>(
        &self,
        measures: impl IntoIterator<Item = &'a Measure>,
        arms: &[usize],
        reason: Warning,
    ) {
        let names = measures.into_iter().map(|measure| measure.name.clone()).collect();
        self.doubts.borrow_mut().push((names, Doubt { arms: arms.to_vec(), reason }));
    }

    /// Those since the last call.
    pub(crate) fn take_doubts(&self) -> Vec<(Vec<String>, Doubt)> {
        self.doubts.take()
    }

    /// Warns after that time, also while this thread waits, unless the result has been dropped by then.
    pub(crate) fn warn_after(&self, time: Duration, mut warning: Warning) -> mpsc::Sender<()> {
        warning.message = self.public(&warning.message);
        let (outbox, started, spent) = (self.outbox.clone(), self.started.get(), self.spent.get());
        let (sender, dropped) = mpsc::channel();
        std::thread::spawn(move || {
            if dropped.recv_timeout(time) == Err(mpsc::RecvTimeoutError::Timeout) {
                log::warn!("warning: {}", warning.message);
                let spent = Seconds { total: started.elapsed().as_secs_f64(), ..spent };
                outbox.push(pgduel_proto::to_json(&Entry::new(
                    unix_seconds(SystemTime::now()),
                    spent,
                    Event::Warning(warning),
                )));
            }
        });
        sender
    }

    /// Since the task began.
    pub(crate) fn seconds(&self) -> f64 {
        self.started.get().elapsed().as_secs_f64()
    }

    /// Waiting for a lock is queueing, which the total leaves out.
    pub(crate) fn discount(&self, waited: Duration) {
        self.started.set(self.started.get() + waited);
    }

    /// Calls must not nest, so that the phases stay disjoint.
    pub(crate) fn timed<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        let mut spent = self.spent.get();
        *match phase {
            Phase::Build => &mut spent.build,
            Phase::Fixture => &mut spent.fixture,
            Phase::Reset => &mut spent.reset,
            Phase::Measure => &mut spent.measure,
        } += start.elapsed().as_secs_f64();
        self.spent.set(spent);
        result
    }

    pub(crate) fn stage(&self, stage: impl Into<String>) {
        self.show(Progress { stage: stage.into(), ..Progress::default() });
    }

    /// Progress through equal pieces of work that began at `since`.
    pub(crate) fn count(&self, stage: &str, done: u64, total: u64, since: Instant) {
        let left = since.elapsed().as_secs_f64() * total.saturating_sub(done) as f64 / done as f64;
        self.show(Progress {
            stage: stage.to_owned(),
            done,
            total,
            eta: (done > 0).then_some([left as u64; 2]),
            ..Progress::default()
        });
    }

    /// Goes out with all later progress, of which a watcher sees only some.
    pub(crate) fn announce(&self, results: String) {
        self.finished.replace(self.public(&results));
    }

    pub(crate) fn current(&self) -> Progress {
        self.progress.borrow().clone()
    }

    pub(crate) fn show(&self, mut progress: Progress) {
        progress.stage = self.public(&progress.stage);
        let is_new_stage = self.progress.borrow().stage != progress.stage;
        if is_new_stage || self.progress_at.get().elapsed() >= PROGRESS_INTERVAL {
            self.progress_at.set(Instant::now());
            self.progress
                .send_replace(Progress { finished: self.finished.borrow().clone(), ..progress });
        }
    }

    /// Call before a timing.
    pub(crate) fn settle(&self) {
        self.outbox.settle();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pgduel_model::{Concern, job::JobId, job::Lease};

    #[test]
    fn late_warning_comes_only_while_it_is_held() {
        let folder = tempfile::tempdir().unwrap();
        let outbox = Arc::new(Outbox::open(folder.path().join("outbox")).unwrap());
        outbox.begin(Lease { job: JobId(1), task: 0, attempt: 0 });
        let journal = Journal::new(outbox.clone(), watch::Sender::default());
        drop(journal.warn_after(Duration::from_secs(600), Concern::SetupSlow.warning("dropped")));
        let _held = journal.warn_after(Duration::ZERO, Concern::SetupSlow.warning("held"));
        let sent =
            crate::cancel::Cancel::default().wait_for(|| Ok(outbox.next_to_send())).unwrap().json;
        assert!(
            matches!(&sent[..], [only] if only.contains("held") && only.contains("setup-slow")),
            "{sent:?}"
        );
    }
}
