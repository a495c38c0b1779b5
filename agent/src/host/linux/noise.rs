//! What makes a Linux host noisy.

use super::scheduling::{own_and_reaped, ticks};
use nix::unistd::Pid;
use pgduel_model::event::Conditions;
use procfs::{ConfigSetting, CurrentSI, KernelStats};
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

/// Watches the host from its start until `finish`.
pub(crate) struct Watch {
    at: Instant,
    busy: Duration,
    stolen: Duration,
    /// Of this process, and of its children that have ended, as all servers have between samples.
    own: Duration,
    swapped_pages: u64,
}

impl Watch {
    pub(crate) fn start() -> Self {
        let times = KernelStats::current().map(|all| all.total);
        let (busy, stolen) =
            times.map_or((0, 0), |it| (it.user + it.nice + it.system, it.steal.unwrap_or(0)));
        let (own, reaped) = own_and_reaped(Pid::this()).unwrap_or_default();
        let vmstat = procfs::vmstat().unwrap_or_default();
        let swapped = ["pswpin", "pswpout"].iter().filter_map(|key| vmstat.get(*key));
        Self {
            at: Instant::now(),
            busy: ticks(busy),
            stolen: ticks(stolen),
            own: own + reaped,
            swapped_pages: swapped.sum::<i64>().unsigned_abs(),
        }
    }

    pub(crate) fn finish(self) -> Conditions {
        let end = Self::start();
        let (busy, stolen) =
            (end.busy.saturating_sub(self.busy), end.stolen.saturating_sub(self.stolen));
        let others = busy.saturating_sub(end.own.saturating_sub(self.own));
        // Over less than a second, one clock tick would look like a lot.
        let per_second =
            |time: Duration, within: Duration| time.as_secs_f64() / within.as_secs_f64().max(1.0);
        Conditions {
            other_load: Some(per_second(others, end.at - self.at)),
            steal: Some(per_second(stolen, busy + stolen)),
            swapped_pages: Some(end.swapped_pages.saturating_sub(self.swapped_pages)),
            cpu_time_has_steal: procfs::kernel_config()
                .ok()
                .map(|all| all.get("CONFIG_PARAVIRT_TIME_ACCOUNTING") != Some(&ConfigSetting::Yes)),
            ..settings(Path::new("/sys"))
        }
    }
}

fn settings(sys: &Path) -> Conditions {
    let read = |path: &Path| Some(fs::read_to_string(path).ok()?.trim().to_owned());
    let folders = |path| {
        fs::read_dir(sys.join(path)).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let cpu = sys.join("devices/system/cpu");
    let governors = folders("devices/system/cpu/cpufreq")
        .filter_map(|policy| read(&policy.join("scaling_governor")));
    let intel_turbo = read(&cpu.join("intel_pstate/no_turbo")).map(|no_turbo| no_turbo == "0");
    // A mouse's battery has the scope Device.
    let batteries = folders("class/power_supply")
        .filter(|supply| read(&supply.join("scope")).as_deref() != Some("Device"));
    Conditions {
        governor: governors.min_by_key(|governor| governor == "performance"),
        turbo: intel_turbo.or_else(|| Some(read(&cpu.join("cpufreq/boost"))? == "1")),
        on_battery: batteries
            .filter_map(|supply| Some(read(&supply.join("status"))? == "Discharging"))
            .max(),
        ..Conditions::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn governor_turbo_and_battery_are_read_from_sysfs() {
        let sys = tempfile::tempdir().unwrap();
        assert_eq!(settings(sys.path()), Conditions::default());
        for (path, value) in [
            ("devices/system/cpu/cpufreq/policy0/scaling_governor", "performance\n"),
            ("devices/system/cpu/cpufreq/policy1/scaling_governor", "powersave\n"),
            ("devices/system/cpu/intel_pstate/no_turbo", "0\n"),
            ("class/power_supply/BAT0/status", "Full\n"),
            ("class/power_supply/mouse/status", "Discharging\n"),
            ("class/power_supply/mouse/scope", "Device\n"),
        ] {
            let path = sys.path().join(path);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, value))
                .unwrap();
        }
        let expected = Conditions {
            governor: Some("powersave".into()),
            turbo: Some(true),
            on_battery: Some(false),
            ..Conditions::default()
        };
        assert_eq!(settings(sys.path()), expected);
    }
}
