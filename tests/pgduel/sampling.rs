//! Specs with known answers.

use crate::support::*;
use serde_json::json;

#[test]
fn arms_are_compared_with_the_baseline_and_stop_at_the_first_clear_look() {
    let third =
        "[[arm]]\nname = 'same'\nvars.x = 1\n[params]\nn = [10, 20]\n[sampling]\nmax_pairs = 32\n";
    let spec = two_arms(&format!(
        "{third}{}",
        step("SELECT ${x * n * n}", "metric = 'result'\nunit = 'rows'\nbetter = 'higher'")
    ));
    let report = Sandbox::new().run(&spec, "").exits(0).json();
    assert_eq!(texts(&report["comparisons"], "verdict"), ["better", "same", "better", "same"]);
    let first = &report["comparisons"][0];
    assert_eq!(
        (numbers(&first["baseline_samples"]), numbers(&first["arm_samples"])),
        (vec![100.0; 8], vec![200.0; 8])
    );
    assert_eq!(
        (&first["alpha"], &first["unit"], &first["params"]),
        (&json!(0.01), &json!("rows"), &json!({ "n": 10 }))
    );
    assert!((first["change"].as_f64().unwrap() - 1.0).abs() < 1e-9);
    assert!((report["scaling"][0]["exponent"].as_f64().unwrap() - 2.0).abs() < 1e-9);
}

#[test]
fn state_carries_through_steps_and_repeats_but_not_into_the_next_sample() {
    let setup = "[[setup]]\nsql = 'CREATE TABLE t(a int)'\n[[setup]]\neach = 'INSERT INTO t VALUES (${i})'\ncount = 450\n\
                 [[step]]\nsql = 'CREATE TABLE fresh(); VACUUM FULL t; INSERT INTO t VALUES (1000); CHECKPOINT'\n";
    let counted =
        step("INSERT INTO t VALUES (${i}); SELECT sum(a) FROM t", "metric = 'result'\nrepeat = 2");
    let report =
        Sandbox::new().run(&two_arms(&format!("{setup}{counted}")), "--pairs 3").exits(0).json();
    let before = f64::from(450 * 451 / 2 + 1000);
    for arm in 0..2 {
        assert_eq!(numbers(&report["measurements"][arm]["samples"]), [before + 2.0; 3]);
    }
}

#[test]
fn time_covers_the_whole_action_and_is_the_mean_of_one_repeat() {
    let spec = two_arms(&step("SELECT pg_sleep(0.02); SELECT pg_sleep(0.03)", "repeat = 20"));
    let report = Sandbox::new().run(&spec, "--pairs 1").exits(0).json();
    let seconds = report["measurements"][0]["median"].as_f64().unwrap();
    assert!((0.05..1.0).contains(&seconds), "{seconds}");
}

const RAISE: &str = "DO $$BEGIN RAISE NOTICE 'other'; IF ${x} = 2 THEN RAISE NOTICE 'took 1.5'; END IF; RAISE NOTICE 'spent ${x}.25 ms'; END$$";

#[test]
fn notice_gives_its_number_and_an_optional_one_may_be_absent_from_all_arms() {
    let absent = "[[step]]\nmeasure = 'absent'\nsql = 'SELECT 1'\nmetric.notice = 'never (.*)'\noptional = true\n";
    let spec = two_arms(&format!("{absent}{}", step(RAISE, r"metric.notice = 'spent ([\d.]+)'")));
    let report = Sandbox::new().run(&spec, "--pairs 1").exits(0).json();
    assert_eq!(texts(&report["measurements"], "measure"), ["m", "m"]);
    assert_eq!(report["comparisons"][0]["arm_samples"], json!([2.25]));
    assert!(notes(&report, "measure-absent"));
}

#[test]
fn value_that_cannot_be_read_is_an_error_that_shows_what_came() {
    let sandbox = Sandbox::new();
    for (sql, keys, message) in [
        (RAISE, "metric.notice = 'never (.*)'", "Those that came: \"other\""),
        (RAISE, "metric.notice = '(e)'", "NOTICEs match"),
        (RAISE, "metric.notice = 'took (.*)'\noptional = true", "arm one gave no value for m"),
        ("SELECT 'NaN'", "metric = 'result'", "the result \"NaN\" is not a number"),
        ("SELECT 1 WHERE false", "metric = 'result'", "gave no row"),
    ] {
        sandbox.run(&two_arms(&step(sql, keys)), "--pairs 1").exits(1).says(message);
    }
}

#[test]
fn zero_has_no_ratio_and_is_judged_by_the_difference() {
    let sandbox = Sandbox::new();
    let report = sandbox
        .run(&two_arms(&step("SELECT ${x - 1} * 5000", "metric = 'result'")), "--pairs 6")
        .exits(0)
        .json();
    let row = &report["comparisons"][0];
    assert_eq!(
        (&row["change"], &row["low"], &row["verdict"]),
        (&json!(null), &json!(null), &json!("worse"))
    );
    assert_eq!([&row["difference"], &row["difference_low"], &row["difference_high"]], [5000.0; 3]);
    sandbox.pgduel("report 1").prints("+5000 | +5000..+5000 | worse");
    sandbox.pgduel("report 1 --format html").prints("is worse by 5000 on m");
}

#[test]
fn timer_in_whole_milliseconds_hides_no_change() {
    let sandbox = Sandbox::new();
    let run = |unit: &str| {
        let spec = two_arms(&step(
            "SELECT round(9.1 + ${x} * 0.6)",
            &format!("metric = 'result'\n{unit}"),
        ));
        let report = sandbox.run(&spec, "--pairs 6 --method alternate").exits(0).json();
        (
            report["comparisons"][0].clone(),
            notes(&report, "rounded-values") || warns(&report, "may-be-rounded"),
        )
    };
    let (row, is_said) = run("unit = 'ms'");
    assert!(
        is_said && row["verdict"] == "unclear" && row["high"].as_f64().unwrap() > 0.062,
        "{row}"
    );
    assert_eq!(
        ["", "unit = 'ms/call'", "unit = 'rows'"].map(|unit| run(unit).1),
        [true, true, false]
    );
}

#[test]
fn arms_with_other_settings_make_their_own_fixture_unless_told_to_share() {
    let rest = "settings.work_mem = '7MB'\n[settings]\nwork_mem = '3MB'\nno_such_setting = { value = 1, optional = true }\n\
                [[setup]]\nsql = \"CREATE TABLE made AS SELECT setting FROM pg_settings WHERE name = 'work_mem'\"\n";
    let spec = two_arms(&format!("{rest}{}", step("TABLE made", "metric = 'result'")));
    let sandbox = Sandbox::new();
    for (share, fixtures, made_with) in [("auto", 2, 7168.0), ("always", 1, 3072.0)] {
        let report = sandbox
            .run(&format!("{spec}[fixture]\nshare = '{share}'"), "--pairs 1")
            .exits(0)
            .json();
        assert_eq!(report["points"][0]["fixtures"].as_array().unwrap().len(), fixtures);
        assert_eq!(report["comparisons"][0]["arm_samples"], json!([made_with]));
        assert!(notes(&report, "setting-skipped"));
        assert_eq!(report["points"][0]["settings"]["two"], json!({ "work_mem": "7MB" }));
        assert_eq!(
            texts(&report["warnings"], "code").contains(&"forced-sharing"),
            share == "always"
        );
    }
}
