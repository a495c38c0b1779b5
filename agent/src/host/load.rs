//! What else goes on while samples are taken.

use super::{CoreWatch, standing_conditions, swapped_pages};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use pgduel_model::{CoreList, event::Conditions};
use std::time::{Duration, Instant};

/// Under this many cores, or a tenth of those in question, other programs change no ratio by much.
const NOTABLE_LOAD: f64 = 0.15;

/// What other programs do on some cores, from its start on.
pub(crate) struct OtherLoad {
    watch: CoreWatch,
    cores: usize,
    start: Instant,
    own: Duration,
}

impl OtherLoad {
    /// `None` stands for all.
    pub(crate) fn on(cores: Option<CoreList>) -> Self {
        Self {
            cores: cores.as_ref().map_or_else(super::cores, |cores| cores.0.len()),
            watch: CoreWatch::start(cores),
            start: Instant::now(),
            own: own_cpu(),
        }
    }

    /// The cores that others have kept busy, and the hypervisor's share of the time that was wanted.
    fn finish(self) -> (f64, Option<f64>) {
        let (busy, stolen) = self.watch.busy_and_stolen();
        let others = busy.saturating_sub(own_cpu().saturating_sub(self.own));
        // Over less than a second, one clock tick would look like a lot.
        let per_second =
            |time: Duration, within: Duration| time.as_secs_f64() / within.as_secs_f64().max(1.0);
        (per_second(others, self.start.elapsed()), stolen.map(|it| per_second(it, busy + it)))
    }

    /// In cores.
    pub(crate) fn notable(self) -> Option<f64> {
        let least = NOTABLE_LOAD.max(0.1 * self.cores as f64);
        Some(self.finish().0).filter(|load| *load > least)
    }
}

/// Of this process, and of its children that have ended, as all servers have between samples.
fn own_cpu() -> Duration {
    let both = [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN].into_iter().flat_map(getrusage);
    let times = both.map(|it| (it.user_time() + it.system_time()).num_microseconds());
    Duration::from_micros(times.sum::<i64>().unsigned_abs())
}

/// Watches the host from its start until `finish`.
pub(crate) struct Watch {
    load: OtherLoad,
    swapped_pages: Option<u64>,
}

impl Watch {
    pub(crate) fn start() -> Self {
        Self { swapped_pages: swapped_pages(), load: OtherLoad::on(None) }
    }

    pub(crate) fn finish(self) -> Conditions {
        let (other_load, steal) = self.load.finish();
        let pages = swapped_pages().zip(self.swapped_pages);
        Conditions {
            other_load: Some(other_load),
            steal,
            swapped_pages: pages.map(|(end, start)| end.saturating_sub(start)),
            ..standing_conditions()
        }
    }
}
