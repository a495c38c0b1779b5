//! What makes a Mac noisy, as far as it tells.

use crate::command::output;
use pgduel_model::event::Conditions;
use std::process::Command;

/// A Mac pins nothing, and moves an arm to whichever core is free.
pub(crate) struct OtherLoad;

impl OtherLoad {
    pub(crate) fn on(_: Option<pgduel_model::CoreList>) -> Self {
        Self
    }

    pub(crate) fn notable(&self) -> Option<f64> {
        None
    }
}

/// Watches the host from its start until `finish`.
pub(crate) struct Watch {
    swapped_pages: Option<u64>,
}

impl Watch {
    pub(crate) fn start() -> Self {
        let count = |line: &str| {
            line.strip_prefix("Swap")?
                .split_whitespace()
                .last()?
                .trim_end_matches('.')
                .parse::<u64>()
                .ok()
        };
        Self {
            swapped_pages: output(&mut Command::new("vm_stat"))
                .ok()
                .map(|text| text.lines().filter_map(count).sum()),
        }
    }

    pub(crate) fn finish(self) -> Conditions {
        Conditions {
            // pgduel itself keeps about one core busy.
            other_load: sysinfo::System::load_average().ok().map(|load| (load.one - 1.0).max(0.0)),
            swapped_pages: Self::start()
                .swapped_pages
                .zip(self.swapped_pages)
                .map(|(end, start)| end.saturating_sub(start)),
            on_battery: output(Command::new("pmset").args(["-g", "ps"]))
                .ok()
                .map(|text| text.contains("'Battery Power'")),
            ..Conditions::default()
        }
    }
}
