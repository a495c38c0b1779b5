use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How soon a timeout or a cancel is noticed.
pub(crate) const CHECK_EVERY: Duration = Duration::from_millis(200);

/// Asks blocking work to stop. Every wait and every long loop checks it.
#[derive(Clone, Default)]
pub struct Cancel(Arc<State>);

#[derive(Default)]
struct State {
    is_requested: AtomicBool,
    /// With what to say once it has passed.
    deadline: Mutex<Option<(Instant, String)>>,
}

impl Cancel {
    pub fn request(&self) {
        self.0.is_requested.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.0.is_requested.load(Ordering::Relaxed)
    }

    fn deadline(&self) -> std::sync::MutexGuard<'_, Option<(Instant, String)>> {
        self.0.deadline.lock().expect("nothing panics under this lock")
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.is_requested(), "cancelled");
        match &*self.deadline() {
            Some((deadline, message)) if Instant::now() >= *deadline => anyhow::bail!("{message}"),
            _ => Ok(()),
        }
    }

    /// Stops `work` after so long, with an error of its own. Calls must not nest.
    pub(crate) fn within<T>(&self, time: Duration, message: String, work: impl FnOnce() -> T) -> T {
        *self.deadline() = Some((Instant::now() + time, message));
        let outcome = work();
        *self.deadline() = None;
        outcome
    }

    /// Polls until `probe` gives a value, quickly at first.
    pub(crate) fn wait_for<T>(
        &self,
        mut probe: impl FnMut() -> anyhow::Result<Option<T>>,
    ) -> anyhow::Result<T> {
        let mut pause = Duration::from_millis(1);
        loop {
            if let Some(value) = probe()? {
                return Ok(value);
            }
            self.check()?;
            std::thread::sleep(pause);
            pause = (pause * 9 / 8).min(Duration::from_millis(50));
        }
    }
}
