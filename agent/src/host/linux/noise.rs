//! What makes a Linux host noisy.

use super::scheduling::{own_and_reaped, ticks};
use crate::files::listed;
use nix::unistd::Pid;
use pgduel_model::{CoreList, event::Conditions};
use procfs::ConfigSetting;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

/// Under this many cores, or a tenth of those in question, other programs change no ratio by much.
const NOTABLE_LOAD: f64 = 0.15;

/// What other programs do on some cores, from its start on.
pub(crate) struct OtherLoad {
    /// `None` stands for all.
    cores: Option<CoreList>,
    at: Instant,
    busy: Duration,
    stolen: Duration,
    /// Of this process, and of its children that have ended, as all servers have between samples.
    own: Duration,
}

impl OtherLoad {
    pub(crate) fn on(cores: Option<CoreList>) -> Self {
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
        let (own, reaped) = own_and_reaped(Pid::this()).unwrap_or_default();
        Self {
            at: Instant::now(),
            busy: (0..3).map(column).sum(),
            stolen: column(7),
            own: own + reaped,
            cores,
        }
    }

    /// The cores that others have kept busy, and the hypervisor's share of the time that was wanted.
    fn so_far(&self) -> (f64, f64) {
        let end = Self::on(self.cores.clone());
        let (busy, stolen) =
            (end.busy.saturating_sub(self.busy), end.stolen.saturating_sub(self.stolen));
        let others = busy.saturating_sub(end.own.saturating_sub(self.own));
        // Over less than a second, one clock tick would look like a lot.
        let per_second =
            |time: Duration, within: Duration| time.as_secs_f64() / within.as_secs_f64().max(1.0);
        (per_second(others, end.at - self.at), per_second(stolen, busy + stolen))
    }

    /// In cores.
    pub(crate) fn notable(&self) -> Option<f64> {
        let count = self.cores.as_ref().map_or(crate::host::cores(), |cores| cores.0.len());
        Some(self.so_far().0).filter(|load| *load > NOTABLE_LOAD.max(0.1 * count as f64))
    }
}

/// Watches the host from its start until `finish`.
pub(crate) struct Watch {
    load: OtherLoad,
    swapped_pages: u64,
}

impl Watch {
    pub(crate) fn start() -> Self {
        let vmstat = procfs::vmstat().unwrap_or_default();
        let swapped = ["pswpin", "pswpout"].iter().filter_map(|key| vmstat.get(*key));
        Self { load: OtherLoad::on(None), swapped_pages: swapped.sum::<i64>().unsigned_abs() }
    }

    pub(crate) fn finish(self) -> Conditions {
        let (end, (other_load, steal)) = (Self::start(), self.load.so_far());
        Conditions {
            other_load: Some(other_load),
            steal: Some(steal),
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
