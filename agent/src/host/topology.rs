//! Which cores to pin to, by what Linux says of them under /sys.

use pgduel_model::{CoreList, Cores};
use std::collections::BTreeSet;
use std::{fs, path::Path};

pub(super) struct Topology<'a> {
    pub sys: &'a Path,
    pub allowed: CoreList,
}

impl Topology<'_> {
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.sys.join("devices").join(path)).unwrap_or_default()
    }

    fn of(&self, core: usize, name: &str) -> String {
        self.read(&format!("system/cpu/cpu{core}/{name}"))
    }

    /// The allowed cores in a list.
    fn among(&self, list: &str) -> CoreList {
        let list: CoreList = list.parse().unwrap_or_default();
        CoreList(&list.0 & &self.allowed.0)
    }

    /// Intel lists its efficiency cores, Arm gives each core a capacity, and AMD's dense cores have a lower clock.
    fn speed(&self, core: usize) -> impl Ord + use<> {
        let number = |name| self.of(core, name).trim().parse::<u64>().ok();
        let efficiency_cores: CoreList = self.read("cpu_atom/cpus").parse().unwrap_or_default();
        (
            !efficiency_cores.0.contains(&core),
            number("cpu_capacity"),
            number("cpufreq/cpuinfo_max_freq"),
        )
    }

    /// With the core itself.
    fn siblings(&self, core: usize) -> CoreList {
        let listed = self.among(&self.of(core, "topology/thread_siblings_list"));
        listed.0.into_iter().chain([core]).collect()
    }

    /// The last of the fastest cores for the backends, and one for the thread that directs them.
    pub(super) fn one_each(&self, given: Option<&Cores>) -> Option<Cores> {
        let (server, client) =
            given.map_or((&self.allowed, &self.allowed), |given| (&given.server, &given.client));
        let backends = server.0.iter().copied().max_by_key(|core| self.speed(*core))?;
        let siblings = self.siblings(backends);
        let director =
            client.0.iter().min_by_key(|core| (**core == backends, siblings.0.contains(core)))?;
        Some(Cores { server: CoreList([backends].into()), client: CoreList([*director].into()) })
    }

    /// The client gets the slowest third of the NUMA nodes, or else of the physical cores, or else of the threads.
    pub(super) fn split(&self) -> Cores {
        let nodes: CoreList = self.read("system/node/has_cpu").parse().unwrap_or_default();
        let of_node = |node| self.among(&self.read(&format!("system/node/node{node}/cpulist")));
        let cores = || self.allowed.0.iter().copied();
        let groupings: [BTreeSet<CoreList>; 3] = [
            nodes.0.into_iter().map(of_node).filter(|node| !node.0.is_empty()).collect(),
            cores().map(|core| self.siblings(core)).collect(),
            cores().map(|core| CoreList([core].into())).collect(),
        ];
        let third = |groups: BTreeSet<CoreList>| {
            let mut groups = Vec::from_iter(groups);
            groups
                .sort_by_cached_key(|it| (it.0.first().map(|core| self.speed(*core)), it.0.len()));
            groups.truncate((groups.len() / 3).max(1));
            groups.into_iter().flat_map(|group| group.0).collect()
        };
        let coarsest = groupings.into_iter().find(|groups| groups.len() > 1);
        let client = coarsest.map_or(self.allowed.clone(), third);
        Cores { server: self.rest(&client), client }
    }

    /// The other cores: without these cores' siblings if that leaves any, and all if there are no others.
    pub(super) fn rest(&self, taken: &CoreList) -> CoreList {
        let whole: CoreList = taken.0.iter().flat_map(|core| self.siblings(*core).0).collect();
        let mut choices = [&whole, taken].into_iter().map(|it| &self.allowed.0 - &it.0);
        choices.find(|rest| !rest.is_empty()).map_or(self.allowed.clone(), CoreList)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Files = Vec<(String, String)>;

    fn each(name: &str, values: &[&str]) -> Files {
        let path = |core| format!("system/cpu/cpu{core}/{name}");
        (0..).zip(values).map(|(core, value)| (path(core), value.to_string())).collect()
    }

    /// The server's cores, then the client's.
    fn chosen(files: &Files, allowed: &str, choose: fn(&Topology) -> Cores) -> [String; 2] {
        let sys = tempfile::tempdir().unwrap();
        for (path, value) in files {
            let path = sys.path().join("devices").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{value}\n")).unwrap();
        }
        let cores = choose(&Topology { sys: sys.path(), allowed: allowed.parse().unwrap() });
        [cores.server.to_string(), cores.client.to_string()]
    }

    fn hybrid() -> Files {
        let mut files = each("topology/thread_siblings_list", &["0-1", "0-1", "2", "3"]);
        files.push(("cpu_atom/cpus".into(), "2-3".into()));
        files
    }

    #[test]
    fn backends_get_a_fast_core_and_the_director_not_its_sibling() {
        for (files, allowed, expected) in [
            (vec![], "0-3", ["3", "0"]),
            (hybrid(), "0-3", ["1", "2"]),
            (hybrid(), "3", ["3", "3"]),
            (each("cpu_capacity", &["1024", "446", "446", "446"]), "0-3", ["0", "1"]),
            (each("cpufreq/cpuinfo_max_freq", &["510", "510", "330", "330"]), "0-3", ["1", "0"]),
        ] {
            assert_eq!(chosen(&files, allowed, |it| it.one_each(None).unwrap()), expected);
        }
    }

    #[test]
    fn given_cores_are_ranked_also_by_a_thread_that_keeps_to_the_clients() {
        let choose = |it: &Topology| {
            let given = Cores { server: "1-3".parse().unwrap(), client: it.allowed.clone() };
            it.one_each(Some(&given)).unwrap()
        };
        assert_eq!(chosen(&hybrid(), "0", choose), ["1", "0"]);
    }

    #[test]
    fn server_and_client_share_no_node_or_physical_core_if_that_can_be_helped() {
        let siblings: Vec<_> = (0..64).map(|it| format!("{},{}", it % 32, it % 32 + 32)).collect();
        let mut large =
            each("topology/thread_siblings_list", &Vec::from_iter(siblings.iter().map(|it| &**it)));
        let nodes =
            [("has_cpu", "0-1"), ("node0/cpulist", "0-15,32-47"), ("node1/cpulist", "16-31,48-63")];
        large.extend(nodes.map(|(name, list)| (format!("system/node/{name}"), list.to_owned())));
        for (files, allowed, expected) in [
            (&vec![], "0-1", ["1", "0"]),
            (&vec![], "5", ["5", "5"]),
            (&hybrid(), "0-3", ["0-1,3", "2"]),
            (&large, "0-63", ["16-31,48-63", "0-15,32-47"]),
            (&large, "0-15,32-47", ["5-15,37-47", "0-4,32-36"]),
            (&large, "0,32", ["32", "0"]),
        ] {
            assert_eq!(chosen(files, allowed, |it| it.split()), expected);
        }
    }
}
