//! The part of the released surface that shows only in real jobs.

use crate::support::*;

#[test]
fn json_fields_routes_and_exit_codes_are_kept() {
    let fleet = Fleet::new();
    let (sandbox, url) = (&fleet.sandbox, fleet.coordinator().says("web pages at "));
    let data = project("tests/data/format-1/export.jsonl");
    assert_fields_kept("import", [&fleet.json(&format!("import {data}"))]);
    let agent = fleet.agent("a", "--label rack=1 --format json");
    let spec = two_arms(&step("SELECT 1 / (${n} - 1)", "")) + "[params]\nn = [1, 2]";
    let submitted = fleet.submit(&spec, "--pairs 1 --method alternate");
    let failed = fleet.user(&format!("watch {submitted} --format json")).finish().json();
    let queued = fleet.json("submit spec.toml --on os=other");
    let gated = fleet.user("report 1 --fail-if-worse 5000 --format json").finish();
    assert_fields_kept("report", &[fleet.json("report 1"), fleet.json("report 2"), failed]);
    assert_fields_kept("submit", [&queued]);
    for command in ["jobs", "agents", "logs 1", "cancel 4", "resume 4"] {
        assert_fields_kept(command.split(' ').next().unwrap(), [&fleet.json(command)]);
    }
    assert_fields_kept("agent", [&agent.stop(nix::sys::signal::Signal::SIGTERM).json()]);
    sandbox.small_source("pg", "").write("four.patch", SMALL_PATCH);
    let enroll = "enroll user b --dir hub --url localhost:1 --out b.key";
    for command in [
        "list",
        "show drop-tables",
        "gc -n",
        "check drop-tables --base pg --patch four.patch",
        enroll,
        "revoke user b --dir hub",
    ] {
        assert_fields_kept(command.split(' ').next().unwrap(), [&sandbox.json(command)]);
    }

    let files = [
        "logs",
        "export.jsonl",
        "report.txt",
        "report.md",
        "report.html",
        "report.csv",
        "report.json",
    ];
    let routes = ["/", "/before/2", "/jobs/1"]
        .map(String::from)
        .into_iter()
        .chain(files.map(|it| format!("/jobs/1/{it}")));
    let status =
        |route| format!("route {route}: {}", request(&url, &format!("GET {route}"), "localhost").0);
    assert_kept("route ", routes.map(status).collect());

    let watching = fleet.user("watch 4");
    watching.says("waiting");
    let endings = [
        ("done", fleet.user("report 1").finish()),
        ("a failed job", fleet.user("watch 3").finish()),
        ("too few pairs for a gate", gated),
        ("an unknown job", fleet.user("report 9").finish()),
        ("bad usage", sandbox.pgduel("run")),
        (
            "a gate that trips",
            sandbox.run(
                &two_arms(&step("SELECT ${x}", "metric = 'result'")),
                "--pairs 6 --method alternate --fail-if-worse 5",
            ),
        ),
        ("Ctrl-C", watching.stop(nix::sys::signal::Signal::SIGINT)),
    ];
    assert_fields_kept("gate", [&endings[5].1.json()["gate"]]);
    assert_kept(
        "exit ",
        endings.iter().map(|(name, it)| format!("exit {}: {name}", it.code.unwrap())).collect(),
    );
}
