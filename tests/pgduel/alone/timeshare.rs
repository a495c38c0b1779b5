//! Whole arms take turns where that gives the true ratio, and only there.

use super::methods::{BUSY, assert_alternates, assert_busier_arm_is_charged_more, block, row};
use crate::support::*;

pub(crate) fn pgbench(script: &str, options: &str) -> String {
    format!(
        "[[step]]\nmeasure = 'm'\npgbench = {{ script = '''{script}''', seconds = 1, {options} }}\n"
    )
}

pub(crate) fn psql(sql: &str) -> String {
    format!("[[step]]\nmeasure = 'm'\nprogram = ['psql', '-c', '''{sql} ''']\n")
}

#[test]
fn pgbench_takes_turns_on_any_version_and_is_charged_only_its_own() {
    let work = block("FOR n IN 1..${x * x * 50k} LOOP s = s # n; END LOOP;");
    let spec = format!(
        "arm = [{{ name = 'one', vars.x = 1 }}, {{ name = 'two', vars.x = 2 }}]\n{}",
        pgbench(&work, "clients = 2")
    );
    let mut factors = Vec::new();
    // One run alone could meet a busy moment.
    for installation in installations().iter().cycle().take(installations().len().max(3)) {
        let report = Sandbox::new().run(&spec, &format!("--base {installation} --pairs 1"));
        let row = &report.exits(0).json()["comparisons"][0];
        assert!(row["method"] == "timeshare" && row["change"].as_f64().unwrap() < -0.5, "{row}");
        assert_eq!(row["cross_check"]["method"], "alternate");
        factors.push(row["cross_check"]["scaled_by"].as_f64().unwrap());
    }
    // By pgbench's own clock, two arms would run at half their rate, and all of these would be near 2.
    assert!(factors.iter().any(|factor| *factor < 1.5), "{factors:?}");
}

#[test]
fn program_takes_turns_through_its_repeats() {
    let count = "[[step]]\nsql = 'SELECT last_value FROM s'\nexpect = 3\n";
    let spec = "[[setup]]\nsql = 'CREATE SEQUENCE s'\n[settings]\nfsync = 'off'\n".to_owned()
        + &psql(&block(&format!("{BUSY} PERFORM nextval('s');")))
        + "repeat = 3\n"
        + count;
    let report = Sandbox::new().run(&two_arms(&spec), "--pairs 1").exits(0).json();
    assert_eq!(report["comparisons"][0]["method"], "timeshare", "{report}");
    assert_busier_arm_is_charged_more(&report["comparisons"][0]);
}

#[test]
fn parallel_query_takes_turns_and_keeps_all_cores() {
    let parallel = "[settings]\nparallel_setup_cost = 0\nmin_parallel_table_scan_size = 0\n\
                    [[setup]]\nsql = 'CREATE TABLE t AS SELECT generate_series(1, 500000) n; ANALYZE t'\n";
    let sql = "SELECT max(md5(n::text)) FROM t";
    for measured in [step(sql, ""), psql(sql)] {
        let row = row(&(parallel.to_owned() + &measured), "");
        assert_eq!((row["method"].as_str(), row.get("cores")), (Some("timeshare"), None), "{row}");
    }
}

#[test]
fn warm_reads_through_io_workers_take_turns() {
    let scan = "[settings]\nio_method = 'worker'\nshared_buffers = '16MB'\nmax_parallel_workers_per_gather = 0\nfsync = 'off'\n\
                [[setup]]\nsql = \"CREATE TABLE t WITH (fillfactor = 10) AS SELECT repeat('x', 1000) FROM generate_series(1, 20000)\"\n\
                [[step]]\nsql = 'SELECT count(*) FROM t'\n";
    let spec = scan.to_owned() + &step("SELECT count(*) FROM t", "repeat = 5");
    let options = format!("--base {} --control --pairs 1", base_18());
    let row = &Sandbox::new().run(&spec, &options).exits(0).json()["comparisons"][0];
    assert_eq!(row["method"], "timeshare", "{row}");
}

#[test]
fn whatever_goes_on_while_an_arm_is_stopped_alternates() {
    let rate = "[[step]]\nmeasure = 'm'\nprogram = ['pgbench', '-nS', '--rate=50', '-t', '10']\n";
    let tables = "[[setup]]\nprogram = ['pgbench', '-iq']\n";
    let busy = block("FOR n IN 1..100000 LOOP s = s # n; END LOOP;");
    for (spec, reason) in [
        (pgbench("SELECT 1;\n\\sleep 10 us", "clients = 8"), "sleeps or waits"),
        // Some clients keep the server busy, while others sleep.
        (
            pgbench(&format!("{busy};\nSELECT pg_sleep(0.05 * (:client_id % 2))"), "clients = 4"),
            "sleeps or waits",
        ),
        (psql("\\! sleep 0.2"), "sleeps or waits"),
        (format!("{tables}{rate}"), "sleeps or waits"),
        (format!("[settings]\nautovacuum = 'on'\n{}", psql(&block(BUSY))), "autovacuum"),
        (
            format!("[settings]\nmax_connections = 12\n{}", pgbench("SELECT 1", "clients = 11")),
            "all connections",
        ),
    ] {
        assert_alternates(&row(&spec, ""), reason, 0.0);
    }
}

#[test]
fn program_that_ends_by_the_clock_is_refused_turns() {
    let spin = block("WHILE clock_timestamp() < t + '300 ms' LOOP END LOOP;");
    let row = row(&psql(&spin), "--method timeshare");
    assert_alternates(&row, "it ends by the clock", 0.3);
    assert!(row["warnings"].as_str().unwrap().contains("method-refused"), "{row}");
}
