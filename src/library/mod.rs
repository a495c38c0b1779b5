//! The short workloads that `review` chooses from. They are data, under `library/`.

mod calls;

use include_dir::{Dir, include_dir};
use indexmap::IndexMap;
use pgduel_model::{limits, sql};
use std::sync::LazyLock;
use toml::{Table, Value};

static TOPICS: Dir = include_dir!("$CARGO_MANIFEST_DIR/library/topics");
static LIBRARY: LazyLock<Library> = LazyLock::new(Library::read);

/// Every setup works from this version on.
pub(crate) const OLDEST_VERSION: u32 = 10;
/// The name of it all, for `show`.
pub(crate) const WHOLE: &str = "library";
const MAIN_FIXTURE: &str = "tables";
const SECTIONS: [&str; 3] = ["server", "setup", "step"];

pub(crate) struct Workload {
    /// `TOPIC/NAME`
    pub name: String,
    /// The oldest major version on which it runs.
    pub since: u32,
    fixture: String,
    /// Exactly one is measured.
    steps: Vec<Table>,
}

struct Library {
    settings: Value,
    /// By name: the sections of a spec that come before any workload.
    fixtures: IndexMap<String, Table>,
    written: Vec<Workload>,
    calls: Vec<Workload>,
    bundles: Vec<Workload>,
}

/// With a workload for each built-in function, which shows a change to that one best.
pub(crate) fn in_detail() -> impl Iterator<Item = &'static Workload> {
    LIBRARY.written.iter().chain(&LIBRARY.calls)
}

/// With those functions in bundles, so that all of it can be timed.
pub(crate) fn in_bundles() -> impl Iterator<Item = &'static Workload> {
    LIBRARY.written.iter().chain(&LIBRARY.bundles)
}

/// One workload, those of a topic, or all.
pub(crate) fn named(name: &str) -> Vec<&'static Workload> {
    let one = in_detail().chain(&LIBRARY.bundles).find(|it| it.name == name);
    let topic = name.strip_suffix('/');
    let many = in_bundles().filter(|it| name == WHOLE || topic == Some(it.topic()));
    one.into_iter().chain(many).collect()
}

/// For each. Those that need no data go along with others, since each fixture costs its own starts.
pub(crate) fn fixtures<'a>(workloads: &[&'a Workload]) -> Vec<&'a str> {
    let all = || workloads.iter().map(|it| &*it.fixture);
    let host = all().find(|it| *it == MAIN_FIXTURE && workloads.len() <= limits::MEASURES);
    all().map(|own| host.filter(|_| own == calls::FIXTURE).unwrap_or(own)).collect()
}

/// An ordinary spec, with a point for each fixture. What can be repeated runs `stretch` times as often.
pub(crate) fn spec(name: &str, workloads: &[&Workload], stretch: i64) -> Table {
    let mut by_fixture = IndexMap::<_, Vec<_>>::new();
    for (workload, fixture) in workloads.iter().zip(fixtures(workloads)) {
        by_fixture.entry(fixture).or_default().push(workload);
    }
    let mut points = Vec::new();
    for (fixture, all) in by_fixture {
        let label = |part| if part == 1 { fixture.to_owned() } else { format!("{fixture}-{part}") };
        let parts = (1..).zip(all.chunks(limits::MEASURES));
        points.extend(parts.map(|(part, own)| (label(part), fixture, own.to_vec())));
    }
    let mut spec = table([("name", name.into())]);
    if points.len() > 1 {
        let labels = Vec::from_iter(points.iter().map(|(label, ..)| label.clone()));
        spec.insert("params".into(), table([("fixture", labels.into())]).into());
    }
    spec.insert("settings".into(), LIBRARY.settings.clone());
    for key in SECTIONS {
        let mut sections = Vec::new();
        for (label, fixture, own) in &points {
            let first = LIBRARY.fixtures.get(*fixture).into_iter().flat_map(|it| tables(it, key));
            let steps = own.iter().filter(|_| key == "step").flat_map(|it| it.stretched(stretch));
            let when = ("when".to_owned(), table([("fixture", label.clone().into())]).into());
            for mut section in first.chain(steps) {
                section.extend((points.len() > 1).then(|| when.clone()));
                sections.push(section);
            }
        }
        spec.extend((!sections.is_empty()).then(|| (key.to_owned(), sections.into())));
    }
    spec
}

impl Workload {
    pub(crate) fn topic(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Whether its steps may set or reset a setting.
    pub(crate) fn names(&self, setting: &str) -> bool {
        let setting = setting.to_lowercase();
        self.steps.iter().any(|step| step.to_string().to_lowercase().contains(&setting))
    }

    /// Its steps are repeated for as long as precision needs.
    pub(crate) fn is_repeated(&self) -> bool {
        self.steps.iter().any(|step| step.get("repeat").and_then(Value::as_str) == Some("auto"))
    }

    /// Whether more repeats would do the same work again.
    pub(crate) fn can_stretch(&self) -> bool {
        let timed = self.steps.iter().find(|step| step.contains_key("measure"));
        timed.and_then(|step| Some((step, step.get("sql")?.as_str()?))).is_some_and(
            |(step, text)| {
                let only_reads =
                    sql::split(text).is_ok_and(|all| all.iter().all(|it| sql::only_reads(it)));
                let is_repeated_alike = step.contains_key("repeat") && !text.contains("${");
                !self.is_repeated()
                    && !step.contains_key("catch_up")
                    && (only_reads || is_repeated_alike)
            },
        )
    }

    fn stretched(&self, stretch: i64) -> Vec<Table> {
        let mut steps = self.steps.clone();
        let timed = steps.iter_mut().find(|step| step.contains_key("measure"));
        if let Some(step) = timed.filter(|_| stretch > 1 && self.can_stretch()) {
            let repeat = step.get("repeat").and_then(Value::as_integer).unwrap_or(1);
            step.insert("repeat".into(), (repeat * stretch).into());
        }
        steps
    }

    /// SQL that has no `after` runs in a transaction that is rolled back.
    fn written(name: String, fixture: &str, mut step: Table) -> Self {
        let since = step.remove("since").and_then(|it| it.as_integer());
        let since = since.unwrap_or_else(|| panic!("{name} lacks `since`")) as u32;
        let [mut before, mut after] = ["before", "after"]
            .map(|key| step.remove(key).and_then(|it| Some(it.as_str()?.to_owned())));
        if after.is_none() && step.contains_key("sql") {
            before = Some(before.map_or("BEGIN".into(), |sql| format!("BEGIN;\n{sql}")));
            after = Some("ROLLBACK".into());
        }
        // A survey takes the step after a measured one for its cleaning up.
        after.get_or_insert("SELECT".into());
        let untimed = |sql: String| {
            let place = step.iter().filter(|(key, _)| ["on", "connection"].contains(&key.as_str()));
            let place = place.map(|(key, value)| (key.clone(), value.clone()));
            Table::from_iter(place.chain(table([("sql", sql.into())])))
        };
        let [before, after] = [before, after].map(|sql| sql.map(untimed));
        let timed = table([("measure", name.clone().into())]).into_iter().chain(step).collect();
        let steps = [before, Some(timed), after].into_iter().flatten().collect();
        Self { name, since, fixture: fixture.to_owned(), steps }
    }
}

impl Library {
    fn read() -> Self {
        let parse = |text: &str| text.parse::<Table>().expect("the library is TOML");
        let subtables = |all: Table| {
            all.into_iter().filter_map(|(name, value)| Some((name, value.as_table()?.clone())))
        };
        let mut fixtures = parse(include_str!("../../library/fixtures.toml"));
        let settings = fixtures.remove("settings").expect("the library has settings");
        let (mut fixtures, mut written) = (IndexMap::from_iter(subtables(fixtures)), Vec::new());
        let mut files = Vec::from_iter(TOPICS.files());
        files.sort_by_key(|file| file.path());
        for file in files {
            let name = file.path().file_stem().unwrap_or_default().display();
            let topic = parse(file.contents_utf8().expect("the library is text"));
            let fixture = topic["fixture"].as_str().expect("a topic names its fixture").to_owned();
            for key in SECTIONS {
                let all = [tables(&fixtures[&fixture], key), tables(&topic, key)].concat();
                fixtures[&fixture].insert(key.into(), all.into());
            }
            let own = |(own, step)| Workload::written(format!("{name}/{own}"), &fixture, step);
            written.extend(subtables(topic).map(own));
        }
        let (calls, bundles) = calls::singly_and_in_bundles();
        Self { settings, fixtures, written, calls, bundles }
    }
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

fn tables(parent: &Table, key: &str) -> Vec<Table> {
    let all = parent.get(key).and_then(Value::as_array).into_iter().flatten();
    all.filter_map(Value::as_table).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn every_workload_has_a_name_of_its_own_that_fits_a_table() {
        let all = Vec::from_iter(in_detail().chain(&LIBRARY.bundles).map(|it| &it.name));
        assert_eq!(HashSet::<_>::from_iter(&all).len(), all.len());
        assert_eq!(all.iter().find(|name| name.len() > 46), None);
    }

    #[test]
    fn only_what_can_be_repeated_is_stretched() {
        for (keys, expected) in [
            ("sql = 'SELECT ${i}'\nrepeat = 5", Some(15)),
            ("sql = 'TABLE t'", Some(3)),
            ("sql = 'INSERT INTO t VALUES (1)'\nrepeat = 2", Some(6)),
            ("sql = 'DELETE FROM t WHERE n = ${i}'\nrepeat = 2", Some(2)),
            ("sql = 'CREATE TABLE t()'", None),
        ] {
            let workload =
                Workload::written("a/b".into(), "", format!("since = 10\n{keys}").parse().unwrap());
            assert_eq!(
                workload.stretched(3)[1].get("repeat").and_then(Value::as_integer),
                expected,
                "{keys}"
            );
        }
    }

    #[test]
    fn sql_is_rolled_back_unless_it_cleans_up_itself() {
        let steps = |keys: &str| {
            let step = format!("since = 10\non = 'other'\nsql = 'B'\n{keys}").parse().unwrap();
            let steps = Workload::written("a/b".into(), "none", step).steps;
            assert!(steps.iter().all(|step| step["on"].as_str() == Some("other")));
            Vec::from_iter(steps.iter().map(|step| step["sql"].as_str().unwrap().to_owned()))
        };
        assert_eq!(steps("before = 'A'"), ["BEGIN;\nA", "B", "ROLLBACK"]);
        assert_eq!(steps("after = 'C'"), ["B", "C"]);
    }
}
