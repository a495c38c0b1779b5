//! `track` and `history`, on a source whose build only copies an installation.

use crate::support::{browser::Browser, *};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

/// The server stays the same. What `answer()` gives comes from the file `answer.sql`, and is part of the build.
fn repository(sandbox: &Sandbox) {
    let config =
        |option: &str| sandbox.shell(&format!("{}/bin/pg_config {option}", installation()));
    let makefile = format!(
        "all:\n\t! grep broken answer.sql\ninstall:\n\tmkdir -p $(DESTDIR)/nonexistent/pgsql/share; cd $(DESTDIR)/nonexistent/pgsql; \
         cp $(CURDIR)/answer.sql share; touch share/postgres.bki; ln -s {} bin\n",
        config("--bindir")
    );
    sandbox
        .small_source("pg", "")
        .write("pg/Makefile", makefile)
        .write("pg/contrib/Makefile", "all:\ninstall:\n");
    sandbox.shell("cd pg; git init -q -b master");
    let sql = "CREATE TABLE t(n int); COPY t FROM PROGRAM 'head -1 $(tr \"\\\\0\" \"\\\\n\" </proc/$(ps -o ppid= -p $PPID | tr -d \" \")/cmdline | head -1 | sed s,bin/postgres,share/answer.sql,)'; TABLE t";
    sandbox
        .write("answer.toml", step(sql, "metric = 'result'") + "[sampling]\nmethod = 'alternate'");
}

/// Each has a number, and a second line that makes its build unlike the others.
fn commit(sandbox: &Sandbox, contents: &[(&str, &str)]) {
    for (subject, content) in contents {
        sandbox
            .write("pg/answer.sql", content)
            .write("pg/README", subject)
            .shell(&format!("cd pg; git add .; git commit -qm '{subject}'"));
    }
}

fn steps(history: &Value) -> Vec<(&str, f64, bool)> {
    let all = history["series"][0]["steps"].as_array().unwrap().iter();
    all.map(|step| {
        (
            step["subject"].as_str().unwrap(),
            (100.0 * step["change"].as_f64().unwrap()).round(),
            step["confirmed"] == true,
        )
    })
    .collect()
}

#[test]
fn track_names_a_loss_once_and_goes_on_where_it_stopped() {
    let sandbox = Sandbox::new();
    repository(&sandbox);
    commit(
        &sandbox,
        &[
            ("Start", "100\na"),
            ("Tidy", "100\nb"),
            ("Only words", "100\nb"),
            ("Break", "broken"),
            ("Mend", "100\nc"),
        ],
    );
    let track =
        "track answer.toml --repo pg --range master~4..master --fail-if-worse --format json";
    let killed = sandbox.start(track);
    killed.says("job 3");
    killed.stop(Signal::SIGKILL);
    let first = sandbox.pgduel(track).exits(0).json();
    let commits = &first["series"][0]["commits"];
    assert_eq!(
        commits.as_array().unwrap().iter().map(|it| it["change"].as_f64()).collect::<Vec<_>>(),
        [Some(0.0), Some(0.0), Some(0.0), None, Some(0.0)]
    );
    assert_eq!(commits[1]["job"], commits[2]["job"]);
    let is_known = |job: u32| {
        let report = sandbox.pgduel(&format!("report {job} --format json")).stdout;
        report.contains("already-measured")
    };
    assert!((1..=4).any(is_known));

    commit(&sandbox, &[("Slow down", "110\nd"), ("Later", "110\ne")]);
    let track = track.replace("master~4", "master~6");
    let second = sandbox.pgduel(&track).exits(3);
    // As after a kill between the last job and the exit.
    sandbox.shell("rm state/track-*.reported");
    assert!(!sandbox.pgduel(&track).exits(3).stderr.contains("job "));
    assert_eq!(second.stderr.matches("track: measuring").count(), 2);
    let second = second.json();
    assert_eq!(steps(&second), [("Slow down", 10.0, true)]);
    assert_eq!(
        second["series"][0]["steps"][0]["by"],
        sandbox.shell("git -C pg rev-parse master~1")
    );
    assert!(!sandbox.pgduel(&track).exits(0).stderr.contains("job "));

    sandbox
        .pgduel("history")
        .exits(0)
        .prints("+10.0% (+10.0..+10.0), worse, at ")
        .prints("---x-^-");
    sandbox
        .pgduel("history answer --format html")
        .exits(0)
        .prints("class=\"band\"")
        .prints("class=\"flag\"");
    sandbox.shell("cd pg; git checkout -qb other master~3; git commit -q --allow-empty -m Other");
    sandbox
        .pgduel("track answer.toml --repo pg --range other~1..other")
        .exits(2)
        .says("not on this branch");
    sandbox
        .write("all.jsonl", sandbox.pgduel("export").stdout)
        .pgduel("import all.jsonl --dir imported")
        .exits(0);
    sandbox.pgduel("backup all.tar").exits(0);
    sandbox.pgduel("restore all.tar --dir restored").exits(0);
    assert_eq!(
        ["imported", "restored"].map(|dir| sandbox.json(&format!("history --dir {dir}"))),
        [second.clone(), second]
    );
    sandbox.pgduel("prune --before 2999-01-01").exits(0);
    assert_eq!(sandbox.json("history"), json!({ "series": [] }));
}

#[test]
fn duel_whose_verdict_was_withheld_is_taken_again_by_the_next_run() {
    let sandbox = Sandbox::new();
    repository(&sandbox);
    commit(&sandbox, &[("Start", "100\na"), ("Slow down", "110\nb")]);
    // A load that complains withholds the verdicts. This one does so once the log names a duel.
    let load = format!(
        "[[step]]\nbackground = 'l'\nshell = '! grep -q confirming {} || echo \"ERROR:  x\" >&2'\n\
         [[step]]\nsql = 'SELECT pg_sleep(0.2)'\n",
        sandbox.path("log").display()
    );
    sandbox.write("answer.toml", load + &read(sandbox.path("answer.toml")));
    sandbox.script("logged", "exec \"$@\" 2>log");
    let track = "track answer.toml --repo pg --range master~1..master --fail-if-worse";
    Running::start(&mut sandbox.command_under(&["./logged"], track)).finish().exits(4);
    sandbox.write("log", "").pgduel(track).exits(3);
}

#[test]
fn on_a_fleet_each_host_has_its_series_and_bisect_uses_one() {
    let fleet = Fleet::new();
    let _agents = ["a", "b"].map(|name| fleet.agent(name, ""));
    repository(&fleet.sandbox);
    commit(&fleet.sandbox, &[("Start", "100\na"), ("Speed up", "50\nb")]);
    let first = fleet.json("track answer.toml --repo pg --range master~1..master --on name=a");
    assert_eq!(texts(&first["series"], "host"), ["a"]);
    let history =
        fleet.json("track answer.toml --repo pg --range master~1..master --fail-if-worse");
    assert_eq!(texts(&history["series"], "host"), ["a", "b"]);
    assert_eq!(steps(&history), [("Speed up", -50.0, true)]);
    let browser = &mut Browser::new(&fleet.sandbox);
    browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
    let url = fleet.coordinator().says("web pages at ");
    assert!(browser.open(&format!("{url}/history")).contains("Speed up"));
    browser.value("document.querySelector('svg a').dispatchEvent(new MouseEvent('click'))");
    browser.waits_for(
        "location.pathname.startsWith('/jobs/') && /answer/.test(document.body.innerText)",
    );
    let found = fleet
        .json("bisect answer.toml --repo pg --old master~1 --new master --pairs 6 --on name=b");
    assert_eq!(found["first_changed"], history["series"][0]["steps"][0]["by"]);
    assert_eq!(fleet.json("jobs")[0]["hosts"][0]["name"], "b");
}

#[test]
fn every_skips_commits_and_a_moved_anchor_keeps_the_curve_after_ctrl_c() {
    let sandbox = Sandbox::new();
    repository(&sandbox);
    let values = ["100\na", "100\nb", "100\nc", "100\nd", "200\ne", "200\nf"];
    commit(&sandbox, &values.map(|content| (&content[4..], content)));
    let changes = |history: &Value| -> Vec<_> {
        let commits = history["series"][0]["commits"].as_array().unwrap().iter();
        commits.map(|it| (100.0 * it["change"].as_f64().unwrap()).round()).collect()
    };
    let track = "track answer.toml --repo pg --range master~5..master --every 4";
    let stopped = sandbox.start(track);
    stopped.says("job 2");
    stopped.stop(Signal::SIGINT).exits(130);
    assert_eq!(sandbox.workers("state"), []);

    let sparse = sandbox.json(track);
    assert_eq!(changes(&sparse).len(), 3);
    let moved = sandbox.json(&format!("{track} --anchor master"));
    assert_eq!(moved["series"].as_array().unwrap().len(), 1);
    assert_eq!(moved["series"][0]["anchor"], sandbox.shell("git -C pg rev-parse master"));
    let joined: Vec<_> = changes(&sparse).iter().map(|change| (change - 100.0) / 2.0).collect();
    assert_eq!(changes(&moved), joined);
}

#[test]
fn fault_of_a_host_ends_neither_its_own_series_nor_the_others() {
    let fleet = Fleet::new();
    let (starved, _healthy) = (fleet.agent("a", "--memory 1MB"), fleet.agent("b", ""));
    repository(&fleet.sandbox);
    commit(&fleet.sandbox, &[("Start", "100\na"), ("Tidy", "100\nb")]);
    let track = "track answer.toml --repo pg --range master~1..master --format json";
    let lasting = fleet.user(track).finish().exits(1).says("gave no result");
    assert_eq!(texts(&lasting.json()["series"], "host"), ["b"]);

    let passing = fleet.user(track);
    passing.says("trying again");
    starved.stop(Signal::SIGTERM);
    let _mended = fleet.agent("a", "");
    assert_eq!(passing.finish().exits(0).json()["series"].as_array().unwrap().len(), 2);
}
