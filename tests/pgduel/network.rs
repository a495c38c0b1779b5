//! TCP, TLS and delays.

use crate::support::*;

const OWN_LINK: &str = "SELECT concat(inet_client_addr() IS NOT NULL, ssl) FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

#[test]
fn sessions_and_programs_come_by_tcp_and_tls_on_any_version() {
    let spec = format!(
        "arm = [{{ name = 'socket', vars = {{ tcp = false, tls = false, link = 'ff' }} }},\n\
                {{ name = 'tcp', vars = {{ tcp = true, tls = false, link = 'tf' }} }},\n\
                {{ name = 'tls', vars = {{ tcp = false, tls = true, link = 'tt' }} }}]\n\
         [network]\ntcp = '${{tcp}}'\ntls = '${{tls}}'\n{}\
         [[step]]\nsql = '{OWN_LINK}'\nexpect = '${{link}}'\non = 'replica'\n\
         [[step]]\nshell = '''test $(psql service=replica -Atc '{OWN_LINK}') = ${{link}}'''\n\
         [[step]]\nsql = \"SELECT repeat('x', 3000) FROM generate_series(1, 3000)\"\nexpect.same = true\n{}",
        crate::replication::STANDBY,
        step(&format!("SELECT length('{}')", "x".repeat(300_000)), "metric = 'result'")
    );
    let sandbox = Sandbox::new();
    for installation in installations() {
        let report = sandbox
            .run(&spec, &format!("--base {installation} --pairs 1 --method alternate"))
            .exits(0)
            .json();
        assert_eq!(medians_of(&report, "m"), [300_000.0; 3]);
        assert_eq!(
            report["workload"]["network"],
            serde_json::json!(["in tcp, TCP", "in tls, TLS"])
        );
    }
}

#[test]
fn port_lets_nobody_in_without_the_secret_which_no_report_shows() {
    let spec = r#"
        [network]
        tcp = true
        [settings]
        log_statement = "all"
        [[setup]]
        sql = "ALTER ROLE postgres PASSWORD 'known'; CREATE ROLE app SUPERUSER LOGIN PASSWORD 'known'"
        [[step]]
        measure = "m"
        shell = """
        psql -c SELECT || exit
        for user in postgres app; do PGPASSWORD=known psql -w -U $user -c SELECT 2>/dev/null && exit 7; done
        PGPASSWORD= psql -w -c SELECT 2>/dev/null && exit 8
        printf %s $PGPASSWORD >>SECRETS; echo >>SECRETS"""
    "#;
    let sandbox = Sandbox::new();
    sandbox.shell("install -m 666 /dev/null secrets");
    sandbox
        .run(
            &two_arms(&spec.replace("SECRETS", sandbox.path("secrets").to_str().unwrap())),
            "--pairs 1",
        )
        .exits(0);
    let (secrets, export) =
        (read(sandbox.path("secrets")), sandbox.pgduel("export").exits(0).stdout);
    let logs = sandbox.shell("cat state/work/logs/server-*");
    assert!(secrets.lines().all(|it| it.len() == 32 && !export.contains(it) && !logs.contains(it)));
    assert_ne!(secrets.lines().next(), secrets.lines().nth(1));
}

#[test]
fn delay_counts_once_for_each_round_trip_and_once_for_a_pipeline() {
    let options = format!("--base {} --pairs 1 --set delay=20ms --set rows=20", installation());
    let report = Sandbox::new().json(&format!("run round-trips {options}"));
    let trips = |measure| medians_of(&report, measure)[0] / 0.020;
    assert!(trips("20 statements") > 19.8 && trips("foreign rows") > 20.0, "{report}");
    assert!((0.99..10.0).contains(&trips("20 in a pipeline: p50")), "{report}");
    assert!(trips("foreign batches") < trips("foreign rows"), "{report}");
}

#[test]
fn typed_delay_rules_out_turns() {
    let sandbox = Sandbox::new();
    let job = format!("run --base {} --control --sql SELECT(1) --pairs 1", installation());
    let report = sandbox.json(&format!("{job} --delay 10ms --method interleave"));
    let row = &report["comparisons"][0];
    assert!(
        row["method"] == "alternate" && row["arm_samples"][0].as_f64().unwrap() > 0.0095,
        "{row}"
    );
    assert!(notes(&report, "method-refused"));
    sandbox.pgduel(&format!("{job} --delay 2")).exits(2).says("such as 2ms");
}
