//! A job that cannot fit is refused before anything is built.

use crate::support::*;

#[test]
fn absurd_size_is_refused_with_the_numbers() {
    let sandbox = Sandbox::new();
    // Building it would fail in other words.
    sandbox.small_source("pg", "exit 1");
    for command in ["check", "run"] {
        let refused = sandbox
            .pgduel(&format!("{command} grant-revoke --base pg --set tables=10,500M"))
            .exits(1);
        refused
            .says("does not fit on this host")
            .says("disk: needs ")
            .says(" TB, has ")
            .says("at tables=500000000");
    }
}

#[test]
fn each_resource_is_checked() {
    let sandbox = Sandbox::new();
    for (rest, refusal) in [
        ("needs.locks = '1M'", "lock table: needs 1000000, has "),
        (
            "needs.locks = '1M'\nsettings.max_locks_per_transaction = 20000\n\
             [[server]]\nname = 'primary'\nsettings.max_locks_per_transaction = 64",
            "lock table: needs 1000000, has ",
        ),
        ("needs.memory = '900TB'", "memory: needs 900.0 TB"),
        ("needs.disk = '900TB'", "disk: needs 1.8 PB"),
        ("settings.max_locks_per_transaction = 2000000000", "shared memory: needs 103.9 TB"),
    ] {
        sandbox.write("spec.toml", format!("{rest}\n{}", step("SELECT 1", "")));
        sandbox
            .pgduel(&format!("check spec.toml --base {}", installation()))
            .exits(1)
            .says(refusal);
    }
    sandbox.pgduel("check create-tables --memory 10MB").exits(1).says("memory: needs ");
    sandbox.script("limited", "ulimit -n 50; exec \"$@\"");
    Running::start(&mut sandbox.command_under(&["./limited"], "check create-tables"))
        .finish()
        .exits(1)
        .says("open files: needs 64, has 50");
}

#[test]
fn lock_table_is_that_of_the_sources_version_and_has_no_slack_from_19_on() {
    let sandbox = Sandbox::new();
    let check = |version: &str, locks: u32| {
        sandbox.small_source(version, &format!("PACKAGE_VERSION='{version}'\n"));
        sandbox.write("spec.toml", format!("needs.locks = {locks}\n{}", step("SELECT 1", "")));
        sandbox.pgduel(&format!("check spec.toml --base ./{version} --format json"))
    };
    assert!(!warns(&check("19beta1", 17408).exits(0).json(), "lock-table-tight"));
    check("19beta1", 17409).exits(1).says("lock table: needs 17409, has 17408");
    assert!(warns(&check("18.1", 17409).exits(0).json(), "lock-table-tight"));
}

#[test]
fn shared_memory_is_never_underestimated() {
    let sandbox = Sandbox::new();
    let told =
        step("SELECT pg_size_bytes(current_setting('shared_memory_size'))", "metric = 'result'");
    let options =
        format!("--base {} --pairs 1 --setting max_locks_per_transaction=16384", base_18());
    let real = sandbox.run(&told, &options).exits(0).json()["measurements"][0]["median"].take();
    let needed =
        sandbox.json(&format!("check spec.toml {options}"))["preflight"]["resources"][3]["needed"]
            .take();
    assert!(
        (1.0..1.05).contains(&(needed.as_f64().unwrap() / real.as_f64().unwrap())),
        "{needed} for {real}"
    );
}

#[test]
fn plan_counts_the_relations_and_estimates_the_time() {
    let sandbox = Sandbox::new();
    let setup = "needs.sample_time = '1m'\n[[setup]]\neach = 'CREATE UNLOGGED TABLE t${i}(a int); CREATE INDEX ON t${i}(a)'\ncount = 500\n";
    sandbox.write("spec.toml", format!("{setup}{}", two_arms(&step("SELECT 1", ""))));
    let preflight = &sandbox.json("check spec.toml --pairs 10")["preflight"];
    assert_eq!(preflight["resources"][1]["needed"], 3 * (1000 + 1000));
    assert!((1200.0..1300.0).contains(&numbers(&preflight["seconds"])[1]), "{preflight}");
}

#[test]
fn estimate_covers_what_three_million_tables_take() {
    let job = "grant-revoke --set tables=3M --set catalog=clean --method alternate \
        --setting max_locks_per_transaction=16384";
    // The exit code depends on the host's size, and the needs do not.
    let checked =
        Sandbox::new().pgduel(&format!("check {job} --base {} --format json", installation()));
    let plan = checked.json();
    let resources = plan["preflight"]["resources"].as_array().unwrap();
    // The peaks in docs/figures.md.
    for (name, gigabytes) in [("disk", 16.5), ("memory", 10.6)] {
        let resource = resources.iter().find(|resource| resource["name"] == name).unwrap();
        let ratio = resource["needed"].as_f64().unwrap() / (gigabytes * f64::from(1 << 30));
        assert!((1.0..1.15).contains(&ratio), "{resource}");
    }
}
