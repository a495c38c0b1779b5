use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Asks blocking work to stop. Every wait and every long loop checks it.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.is_requested(), "cancelled");
        Ok(())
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
