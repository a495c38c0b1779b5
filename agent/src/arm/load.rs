//! What goes on in an arm beside its steps.

use super::Arm;
use crate::postgres::{Ran, RunningProgram};
use anyhow::{Context, Result, anyhow, bail};
use pgduel_model::event::Warning;
use std::sync::{Arc, OnceLock};
use std::{thread::JoinHandle, time::Instant};

/// Dropping it ends it.
pub(crate) enum Load {
    /// pgbench, which goes on by itself.
    Client(RunningProgram),
    Repeater(Repeater),
}

/// What a load leaves.
pub(crate) enum Remains {
    /// Its log is read only after the last step, lest one of those time that.
    OfClient(Ran),
    OfRepeater(Yield),
}

/// What a repeater gave, from its start to its end.
#[derive(Default)]
pub(crate) struct Yield {
    /// For its measure, and then for each extra.
    pub values: Vec<Option<f64>>,
    pub caution: Option<Warning>,
}

/// How a repeater is to end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    AfterThisRepeat,
    AtOnce,
}

/// A thread that does one thing again and again.
pub(crate) struct Repeater {
    orders: Arc<Orders>,
    thread: Option<JoinHandle<Yield>>,
}

#[derive(Default)]
pub(crate) struct Orders {
    is_last: OnceLock<()>,
    is_called_off: OnceLock<()>,
    failure: OnceLock<String>,
}

impl Orders {
    pub(crate) fn ending(&self) -> Option<Ending> {
        let at_once = self.is_called_off.get().map(|()| Ending::AtOnce);
        at_once.or(self.is_last.get().map(|()| Ending::AfterThisRepeat))
    }
}

impl Repeater {
    /// `work` must return only with an error, or when it is told to.
    pub(crate) fn start(work: impl FnOnce(&Orders) -> Result<Yield> + Send + 'static) -> Self {
        let orders = Arc::<Orders>::default();
        let own = orders.clone();
        let work = move || {
            work(&own)
                .inspect_err(|it| drop(own.failure.set(format!("{it:#}"))))
                .unwrap_or_default()
        };
        Self { orders, thread: Some(std::thread::spawn(work)) }
    }

    pub(crate) fn end(&self, ending: Ending) {
        let Orders { is_last, is_called_off, .. } = &*self.orders;
        if ending == Ending::AtOnce { is_called_off } else { is_last }.set(()).ok();
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub(crate) fn finish(mut self) -> Result<Yield> {
        let given =
            self.thread.take().and_then(|it| it.join().ok()).context("its thread has panicked")?;
        self.check().map(|()| given)
    }

    fn check(&self) -> Result<()> {
        self.orders.failure.get().map_or(Ok(()), |failure| Err(anyhow!("{failure}")))
    }
}

impl Drop for Repeater {
    fn drop(&mut self) {
        self.end(Ending::AtOnce);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Load {
    fn check(&self) -> Result<()> {
        match self {
            Self::Client(client) if client.wait(Instant::now()) => bail!("{}", client.last_words()),
            Self::Client(_) => Ok(()),
            Self::Repeater(repeater) => repeater.check(),
        }
    }
}

impl Arm<'_> {
    /// The samples would otherwise go on without their load.
    pub(super) fn check_loads(&self) -> Result<()> {
        self.loads
            .iter()
            .try_for_each(|(step, load)| load.check().with_context(|| self.load_has_failed(*step)))
    }

    pub(crate) fn load_has_failed(&self, step: usize) -> String {
        format!(
            "the background step `{}` has failed",
            self.steps[step].load_name().unwrap_or_default()
        )
    }
}
