//! What makes a Linux host noisy.

use super::scheduling::ticks;
use crate::files::listed;
use pgduel_model::{CoreList, event::Conditions};
use procfs::ConfigSetting;
use std::fs;
use std::path::Path;
use std::time::Duration;

/// Of some cores, or with `None` of all.
pub(in crate::host) struct CoreWatch {
    cores: Option<CoreList>,
    busy: Duration,
    stolen: Duration,
}

impl CoreWatch {
    pub(in crate::host) fn start(cores: Option<CoreList>) -> Self {
        // Offline cores are not listed, so a line's place need not be its number.
        let text = fs::read_to_string("/proc/stat").unwrap_or_default();
        let counts = |name: &str| match (&cores, name.parse()) {
            (Some(cores), Ok(core)) => cores.0.contains(&core),
            (cores, _) => cores.is_none() && name.is_empty(),
        };
        let lines = text.lines().filter_map(|line| line.strip_prefix("cpu")?.split_once(' '));
        let lines: Vec<_> = lines.filter(|(name, _)| counts(name)).collect();
        let column = |at| {
            let cells = lines.iter().filter_map(|(_, it)| it.split_whitespace().nth(at));
            ticks(cells.filter_map(|cell| cell.parse::<u64>().ok()).sum())
        };
        Self { busy: (0..3).map(column).sum(), stolen: column(7), cores }
    }

    pub(in crate::host) fn busy_and_stolen(self) -> (Duration, Option<Duration>) {
        let end = Self::start(self.cores);
        (end.busy.saturating_sub(self.busy), Some(end.stolen.saturating_sub(self.stolen)))
    }
}

pub(in crate::host) fn swapped_pages() -> Option<u64> {
    let vmstat = procfs::vmstat().ok()?;
    let swapped = ["pswpin", "pswpout"].iter().filter_map(|key| vmstat.get(*key));
    Some(swapped.sum::<i64>().unsigned_abs())
}

/// Those that need no watching.
pub(in crate::host) fn standing_conditions() -> Conditions {
    Conditions {
        cpu_time_has_steal: procfs::kernel_config()
            .ok()
            .map(|all| all.get("CONFIG_PARAVIRT_TIME_ACCOUNTING") != Some(&ConfigSetting::Yes)),
        ..settings(Path::new("/sys"))
    }
}

fn settings(sys: &Path) -> Conditions {
    let read = |path: &Path| Some(fs::read_to_string(path).ok()?.trim().to_owned());
    let cpu = sys.join("devices/system/cpu");
    let governors =
        listed(&cpu.join("cpufreq")).filter_map(|policy| read(&policy.join("scaling_governor")));
    let intel_turbo = read(&cpu.join("intel_pstate/no_turbo")).map(|no_turbo| no_turbo == "0");
    // A mouse's battery has the scope Device.
    let batteries = listed(&sys.join("class/power_supply"))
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
