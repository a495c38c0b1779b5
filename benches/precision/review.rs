//! What `review` finds in patches whose author had not seen the library, and how much of the server that runs.

use crate::support::{project, tarball, texts};
use crate::{Lab, describe, rows, verdict};
use serde_json::Value;
use std::collections::BTreeMap;
use std::{fs, time::Instant};

/// For each patch of a folder: how many losses, and how many gains, its review names.
fn review_each(lab: &Lab, folder: &str) -> Vec<[usize; 2]> {
    let time = std::env::var("PGDUEL_BENCH_TIME").unwrap_or("10m".into());
    let entries = fs::read_dir(project(&format!("benches/precision/{folder}"))).unwrap();
    let mut patches = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    patches.sort();
    let review = |patch: std::path::PathBuf| {
        let start = Instant::now();
        let report = lab.json(&format!(
            "review --time {time} --base {} --patch {}",
            tarball(),
            patch.display()
        ));
        let named = |verdict: &str| {
            Vec::from_iter(rows(&report).iter().filter(|it| it["verdict"] == verdict))
        };
        let all = [named("worse"), named("better")];
        println!(
            "  {}: jobs {}, {} workloads timed, {} functions unreached, {:.0?} with builds",
            patch.file_stem().unwrap().display(),
            report["jobs"],
            rows(&report).len(),
            texts(&report["unreached"], "name").len(),
            start.elapsed()
        );
        all.iter().flatten().for_each(|row| println!("    {}: {}", row["measure"], describe(row)));
        all.map(|rows| rows.len())
    };
    patches.into_iter().map(review).collect()
}

pub(crate) fn losses(lab: &Lab) {
    let all = review_each(lab, "losses");
    let found = all.iter().filter(|[losses, _]| *losses > 0).count();
    verdict(format!("{found} of {} planted losses are named", all.len()), found >= 8, "8");
}

pub(crate) fn harmless(lab: &Lab) {
    let named: usize = review_each(lab, "harmless").iter().flatten().sum();
    verdict(format!("{named} changes are named"), named == 0, "none");
}

/// Counts with a server that has counters everywhere. The fixtures are made first, so that their setup does not count.
pub(crate) fn library(lab: &Lab) {
    let (sandbox, tree) = (&lab.sandbox, format!("{}/coverage", lab.dir));
    sandbox.shell(&format!(
        "test -e {tree}/installed && exit; mkdir -p {tree}; cd {tree}; tar xf {} --strip-components=1
         ./configure -q --prefix={tree}/installed CFLAGS='-O0 --coverage'
         make -s -j$(nproc) enable_coverage=yes install-world-bin; chmod -R a+rwX .",
        tarball()
    ));
    let whole: toml::Table = lab.json("show library")["spec"].as_str().unwrap().parse().unwrap();
    let run = |mut steps: Vec<toml::Value>| {
        let mut spec = whole.clone();
        // With a shell, all clients count towards a fixture's key, which is then the same in both runs.
        steps.push(toml::toml! { shell = "true" }.into());
        // Only a server that is stopped in order writes its counts.
        let others = whole["server"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["name"].as_str() != Some("primary"));
        let stop = |server: &toml::Value| {
            let (name, when) = (server["name"].clone(), server["when"].clone());
            toml::toml! { server = "stop"  on = name  when = when }.into()
        };
        steps.extend(
            others.map(stop).chain([toml::toml! { measure = "stop"  server = "stop" }.into()]),
        );
        spec.insert("step".into(), steps.into());
        sandbox.write("library.toml", spec.to_string());
        lab.json(&format!("run library.toml --base {tree}/installed --pairs 1"))
    };
    run(Vec::new());
    sandbox.shell(&format!("find {tree}/ -name '*.gcda' -delete"));
    let report = run(whole["step"].as_array().unwrap().clone());
    let points = report["points"].as_array().unwrap();
    assert!(points.iter().all(|point| point["fixtures"][0]["cached"] == true));

    let listing = sandbox.shell(&format!(
        "cd {tree}; find src/backend -name '*.gcno' -execdir gcov --json-format --stdout {{}} + 2>/dev/null"
    ));
    let mut has_run = BTreeMap::<_, bool>::new();
    for object in listing.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let files = object["files"].as_array().unwrap().iter();
        // A header's functions would count once for each file that includes it.
        for file in files.filter(|it| !it["file"].as_str().unwrap().ends_with(".h")) {
            for function in file["functions"].as_array().unwrap() {
                let key = [&object["current_working_directory"], &file["file"], &function["name"]];
                *has_run.entry(key.map(Value::to_string)).or_default() |=
                    function["execution_count"] != 0;
            }
        }
    }
    let (run, all) = (has_run.values().filter(|it| **it).count(), has_run.len());
    let figure = format!("{run} of the backend's {all} functions run, {}%", 100 * run / all);
    verdict(figure, 2 * run >= all, "half");
}
