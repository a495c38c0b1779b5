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
    // The scheduler favours a process that has just woken, and so the arm with the shorter turns.
    let bias = match methods.contains(&Method::Timeshare) {
        true => " Under timeshare, that can make a change look larger than it is.",
        false => "",
    };
    let all = [
        other_load.filter(|load| *load > OTHER_LOAD.max(OTHER_LOAD_SHARE * cores as f64)).map(
            |load| {
                (Concern::OtherLoad, format!("Other processes kept {load:.1} cores busy.{bias}"))
            },
        ),
        steal.filter(|steal| *steal > STEAL).map(|steal| {
            (
                Concern::StealTime,
                format!("The hypervisor took {:.0}% of the CPU time.", steal * 100.0),
            )
        }),
        steal.filter(|steal| is_charged && *steal > STEAL_IN_CPU_TIME).map(|steal| {
            (
                Concern::StealInCpuTime,
                format!(
                    "Lockstep's CPU times may include the {:.1}% that the hypervisor took.",
                    steal * 100.0
                ),
            )
        }),
        swapped_pages
            .filter(|pages| *pages > 0)
            .map(|pages| (Concern::Swapping, format!("The host swapped {pages} pages."))),
        governor.as_ref().filter(|governor| *governor != "performance").map(|governor| {
            (
                Concern::CpuGovernor,
                format!("The CPU governor is {governor}, so the clock follows the load."),
            )
        }),
        turbo
            .filter(|is_on| *is_on)
            .map(|_| (Concern::Turbo, "Turbo is on, so the clock follows the temperature.".into())),
        on_battery.filter(|is_on| *is_on).map(|_| {
            (Concern::Battery, "The host runs on its battery, and may be throttled.".into())
        }),
    ];
    all.into_iter().flatten().map(|(code, message)| code.warning(message)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_load_is_called_a_bias_only_under_timeshare() {
        let busy = Conditions { other_load: Some(1.0), ..Conditions::default() };
        let is_biased = |method| warnings(&busy, 2, &[method])[0].message.contains("look larger");
        assert_eq!([Method::Timeshare, Method::Lockstep].map(is_biased), [true, false]);
    }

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
            [
                "other-load",
                "steal-time",
                "steal-in-cpu-time",
                "swapping",
                "cpu-governor",
                "turbo",
                "battery"
            ]
        );
    }
}
