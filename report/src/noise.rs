//! Names what made a host noisy, with the remedy.

use pgduel_model::Concern;
use pgduel_model::event::{Conditions, Warning};
use pgduel_model::plan::Method;

/// In cores. The kernel's own work for a job stays below this.
const OTHER_LOAD: f64 = 0.3;
/// A large host has room for more.
const OTHER_LOAD_SHARE: f64 = 0.1;
const STEAL: f64 = 0.02;

/// Lockstep resolves changes as small as this.
const STEAL_IN_CPU_TIME: f64 = 0.005;

pub(super) fn warnings(conditions: &Conditions, cores: usize, methods: &[Method]) -> Vec<Warning> {
    let Conditions {
        other_load,
        steal,
        cpu_time_has_steal,
        swapped_pages,
        governor,
        turbo,
        on_battery,
    } = conditions;
    let uses_cpu_time = methods.iter().any(|method| method.gives_cpu_time());
    let is_charged = uses_cpu_time && *cpu_time_has_steal != Some(false);
    let most_load = OTHER_LOAD.max(OTHER_LOAD_SHARE * cores as f64);
    let (most_steal, counted) = match is_charged {
        true => (STEAL_IN_CPU_TIME, ", which this kernel may count as the backends' own"),
        false => (STEAL, ""),
    };
    let mut warnings = Vec::new();
    let mut warn = |concern: Concern, message: &str| warnings.push(concern.warning(message));
    if let Some(load) = other_load.filter(|load| *load > most_load) {
        warn(Concern::OtherLoad, &format!("Other processes kept {load:.1} cores busy."));
    }
    if let Some(steal) = steal.filter(|steal| *steal > most_steal) {
        let message =
            format!("The hypervisor took {:.1}% of the CPU time{counted}.", steal * 100.0);
        warn(Concern::StealTime, &message);
    }
    if let Some(pages @ 1..) = swapped_pages {
        warn(Concern::Swapping, &format!("The host swapped {pages} pages."));
    }
    if let Some(governor) = governor.as_ref().filter(|governor| *governor != "performance") {
        let message = format!("The CPU governor is {governor}, so the clock follows the load.");
        warn(Concern::CpuGovernor, &message);
    }
    if *turbo == Some(true) {
        warn(Concern::Turbo, "Turbo is on, so the clock follows the temperature.");
    }
    if *on_battery == Some(true) {
        warn(Concern::Battery, "The host runs on its battery, and may be throttled.");
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_of_noise_is_named_and_a_quiet_host_has_none() {
        let codes = |conditions: &Conditions| {
            warnings(conditions, 2, &[Method::Lockstep])
                .into_iter()
                .map(|warning| warning.code)
                .collect::<Vec<_>>()
        };
        let host = |load, steal, pages, governor: &str, flag| Conditions {
            other_load: Some(load),
            steal: Some(steal),
            cpu_time_has_steal: Some(flag),
            swapped_pages: Some(pages),
            governor: Some(governor.into()),
            turbo: Some(flag),
            on_battery: Some(flag),
        };
        let (quiet, noisy) =
            (host(0.1, 0.001, 0, "performance", false), host(1.0, 0.1, 9, "powersave", true));
        assert_eq!(codes(&quiet), [""; 0]);
        assert_eq!(codes(&host(0.1, 0.01, 0, "performance", false)), [""; 0]);
        assert_eq!(
            codes(&quiet.worst(&noisy)),
            ["other-load", "steal-time", "swapping", "cpu-governor", "turbo", "battery"]
        );
    }
}
