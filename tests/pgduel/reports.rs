//! Reports that can be posted as they are.

use crate::support::*;

#[test]
fn statements_and_arms_share_one_table_with_the_sql_below_it() {
    let sandbox = Sandbox::new();
    let mut quick = sandbox
        .command(&format!("run --base {} --vary work_mem=1MB,2MB,3MB --pairs 1", installation()));
    let long = "SELECT count(*) FROM generate_series(1, 10) WHERE true AND NOT false";
    quick.args(["--method", "alternate", "--sql", long, "--sql", "SHOW work_mem"]);
    let text = Running::start(&mut quick).finish().exits(0).stdout;
    assert_eq!(text.replace(' ', "").matches("|verdict").count(), 1, "{text}");
    let labels = text.lines().filter_map(|line| Some(line.split_once('|')?.0.trim()));
    assert_eq!(Vec::from_iter(labels), ["measure", "SQL 1", "SQL 1", "SQL 2", "SQL 2"]);
    assert!(
        text.split_whitespace().collect::<Vec<_>>().join(" ").contains(&format!("SQL 1: {long}")),
        "{text}"
    );
    let day = sandbox.json("report 1")["submitted_at"].as_str().unwrap()[..10].to_owned();
    assert!(text.contains(&format!("{day}, by {};", sandbox.shell("id -un"))), "{text}");
}

#[test]
fn every_label_has_its_sql_and_a_hidden_part_of_that_shows() {
    let sandbox = Sandbox::new();
    let mut quick = sandbox.command(&format!("run --base {} --pairs 1 --repeat 1", installation()));
    quick.args((1..=7).map(|number| format!("--sql=SELECT {number}, 'http://x/?id=%'")));
    Running::start(&mut quick).finish().exits(0).prints("SQL 7: SELECT 7, 'http://x/?***'\n");
}

#[test]
fn quick_job_is_advised_of_options_alone() {
    let sandbox = Sandbox::new();
    let options =
        format!("--base {} --vary work_mem=1MB,2MB --pairs 1 --format json", installation());
    let mut quick = sandbox.command(&format!("run {options}"));
    let report =
        Running::start(quick.args(["--sql", "SELECT current_setting('work_mem')"])).finish().json();
    let advice = report["comparisons"][0]["withheld"]["message"].as_str().unwrap();
    assert!(advice.ends_with("give --answers-may-differ."), "{advice}");
}

#[test]
fn shown_spec_repeats_the_job_and_a_shell_keeps_its_lines() {
    let sandbox = Sandbox::new();
    let sql = "SELECT ${n} * sum(setting::int) FROM pg_settings WHERE name IN ('work_mem', 'geqo_effort')";
    let spec = format!(
        "params.n = 1\n[[step]]\nshell = \"true\\n: second\"\n{}",
        step(sql, "metric = 'result'")
    );
    let options =
        "--vary work_mem=100,200 --setting geqo_effort=7 --set n=2,3 --pairs 2 --method alternate";
    let first = sandbox.run(&spec, &format!("--base {} {options}", installation())).exits(0).json();
    assert_eq!(medians_of(&first, "m"), [214.0, 414.0, 321.0, 621.0]);
    let again = sandbox.run(&sandbox.pgduel("show 1").exits(0).stdout, "").exits(0).json();
    assert_eq!(again["measurements"], first["measurements"]);
    sandbox.pgduel("report 1").prints("at        the above is for n=3\nsettings  geqo_effort=7\n");
    sandbox.pgduel("report 1 --full").prints("shell: true\n          : second\n");
}

#[test]
fn patch_can_be_read_in_the_html() {
    let sandbox = Sandbox::new();
    sandbox.small_source("pg", "exit 1").write("four.patch", SMALL_PATCH);
    sandbox
        .run(&step("SELECT 1", ""), "--base pg --patch four.patch --each-patch --control")
        .exits(1);
    sandbox.pgduel("gc --all").exits(0);
    sandbox.pgduel("report 1 --format html").prints("-4\n+four\n");
    sandbox
        .pgduel("show 1")
        .prints("patches = [\"four.patch\"]")
        .prints("# Run it with: --each-patch --control\n");
}
