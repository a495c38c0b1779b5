//! Which cores to pin to. On a hybrid processor the last ones are the slow ones.

use std::fs;
use std::path::Path;

/// The core for the backends, which is the last of the fastest, and one for the thread that directs them.
pub(super) fn choose(sys: &Path, allowed: &[usize]) -> Option<(usize, usize)> {
    let read = |path: &str| fs::read_to_string(sys.join("devices").join(path)).unwrap_or_default();
    let of = |core: usize, name: &str| read(&format!("system/cpu/cpu{core}/{name}"));
    // Intel lists its efficiency cores, Arm gives each core a capacity, and AMD's dense cores have a lower clock.
    let efficiency_cores = read("cpu_atom/cpus");
    let speed = |core: &usize| {
        let number = |name| of(*core, name).trim().parse::<u64>().ok();
        (
            !lists(&efficiency_cores, *core),
            number("cpu_capacity"),
            number("cpufreq/cpuinfo_max_freq"),
        )
    };
    let backends = allowed.iter().copied().max_by_key(speed)?;
    let siblings = of(backends, "topology/thread_siblings_list");
    let director =
        allowed.iter().min_by_key(|core| (**core == backends, lists(&siblings, **core)))?;
    Some((backends, *director))
}

/// Whether a list such as `0-3,8` holds a core.
fn lists(list: &str, core: usize) -> bool {
    list.trim().split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first
            .parse()
            .is_ok_and(|first| last.parse().is_ok_and(|last| (first..=last).contains(&core)))
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn backends_get_a_fast_core_and_the_director_not_its_sibling() {
        let each = |name: &str, values: [&str; 4]| -> Vec<_> {
            (0..)
                .zip(values)
                .map(|(core, it)| (format!("system/cpu/cpu{core}/{name}"), it.to_owned()))
                .collect()
        };
        let mut intel = each("topology/thread_siblings_list", ["0-1", "0-1", "2", "3"]);
        intel.push(("cpu_atom/cpus".into(), "2-3".into()));
        for (files, allowed, expected) in [
            (vec![], &[0, 1, 2, 3][..], (3, 0)),
            (intel.clone(), &[0, 1, 2, 3], (1, 2)),
            (intel, &[3], (3, 3)),
            (each("cpu_capacity", ["1024", "446", "446", "446"]), &[0, 1, 2, 3], (0, 1)),
            (
                each("cpufreq/cpuinfo_max_freq", ["5100000", "5100000", "3300000", "3300000"]),
                &[0, 1, 2, 3],
                (1, 0),
            ),
        ] {
            let sys = tempfile::tempdir().unwrap();
            for (path, value) in &files {
                let path = sys.path().join("devices").join(path);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, format!("{value}\n")).unwrap();
            }
            assert_eq!(super::choose(sys.path(), allowed), Some(expected), "{files:?}");
        }
    }
}
