use crate::support::{project, step};
use crate::{Lab, as_asked, describe, deviation, hyperfine, number, rows, verdict};
use serde_json::Value;

pub(crate) const BLOATED: &str = "--set catalog=bloated";

pub(crate) fn example(name: &str) -> String {
    project(&format!("examples/patches/{name}.patch"))
}

/// Two arms of one build whose var `x` is 0 and 1, run as so many independent points.
pub(crate) fn runs(count: usize, rest: &str) -> String {
    let arms = "[[arm]]\nname = 'a'\nvars.x = 0\n[[arm]]\nname = 'b'\nvars.x = 1\n";
    format!("{arms}[params]\nrun = {:?}\n{rest}", (1..=count).collect::<Vec<_>>())
}

pub(crate) fn count(report: &Value, holds: impl Fn(&Value) -> bool) -> usize {
    rows(report).iter().filter(|row| holds(row)).count()
}

fn sampling_seconds(report: &Value) -> f64 {
    ["reset", "measure"].iter().map(|phase| number(&report["hosts"][0]["seconds"], phase)).sum()
}

pub(crate) fn grant(lab: &Lab) {
    let run = |method| {
        lab.run(
            "grant-revoke",
            &format!(
                "{BLOATED} --patch {} --pairs 48 --method {method}",
                example("one-scan-grant")
            ),
        )
    };
    let (alternate, lockstep) = (run("alternate"), run("lockstep"));
    let installations = lab.installations(&lockstep);
    for (alternate, lockstep) in rows(&alternate).iter().zip(rows(&lockstep)) {
        println!(
            "  {}\n    {}\n    {}\n    {}",
            lockstep["measure"],
            describe(alternate),
            describe(as_asked(lockstep)),
            describe(&lockstep["cross_check"])
        );
        let ratio = deviation(as_asked(lockstep)) / deviation(alternate);
        verdict(format!("lockstep's SD is {ratio:.2} of alternate's"), ratio <= 0.2, "at most 0.2");
    }
    let (seconds, grant) = (sampling_seconds(&lockstep), &rows(&lockstep)[0]);
    let ratio = (number(grant, "high").ln_1p() - number(grant, "low").ln_1p())
        / hyperfine::interval_width(lab, &installations, seconds);
    verdict(
        format!("in {seconds:.0} s, GRANT's interval is {ratio:.2} as wide as hyperfine's"),
        ratio <= 1.0 / 3.0,
        "at most 0.33",
    );
}

/// How much of a job's time goes to its pairs, once its builds and fixtures are cached.
pub(crate) fn counted_share(lab: &Lab) {
    let run = |pairs| {
        lab.run("grant-revoke", &format!("--patch {} --pairs {pairs}", example("one-scan-grant")))
    };
    run(1);
    let report = run(12);
    let seconds_in = |samples: fn(&Value) -> &Value| -> f64 {
        let sides = ["baseline_samples", "arm_samples"];
        let all = rows(&report).iter().flat_map(|row| sides.map(|side| &samples(row)[side]));
        all.filter(|it| it.is_array()).flat_map(crate::numbers).sum()
    };
    let seconds = &report["hosts"][0]["seconds"];
    let [pairs, checks] = [seconds_in(|row| row), seconds_in(|row| &row["cross_check"])]
        .map(|it| 100.0 * it / number(seconds, "total"));
    rows(&report).iter().for_each(|row| println!("  {}", describe(row)));
    println!("  {seconds}; the cross-check's samples are {checks:.0}% of it");
    verdict(format!("{pairs:.0}% is in counted samples"), pairs >= 65.0, "at least 65%");
}

pub(crate) fn notice(lab: &Lab) {
    let options = format!(
        "--set tables=200k --patch {} --instrument {} --pairs 24",
        example("direct-heap-scan"),
        example("scan-timer")
    );
    let [alternate, interleave] = ["alternate", "interleave"].map(|method| {
        rows(&lab.run("vacuum-scan", &format!("{options} --method {method}")))[1].clone()
    });
    println!(
        "  {}\n  {}\n  {}",
        describe(&alternate),
        describe(as_asked(&interleave)),
        describe(&interleave["cross_check"])
    );
    let ratio = deviation(as_asked(&interleave)) / deviation(&alternate);
    verdict(format!("interleave's SD is {ratio:.2} of alternate's"), ratio <= 0.5, "at most 0.5");
}

/// `wide` is read through the OS's cache in every scan, so its data folder matters.
const IDENTICAL: &str = r#"
    settings = { fsync = "off", autovacuum = "off", max_parallel_workers_per_gather = 0, io_method = "sync" }
    setup = [{ sql = """CREATE TABLE narrow AS SELECT n FROM generate_series(1, 200000) n;
                        CREATE TABLE wide WITH (fillfactor = 10) AS SELECT n FROM generate_series(1, 150000) n""" }]
    step = [
      { measure = "cold scan", repeat = 2, sql = "SELECT count(*) FROM wide" },
      { measure = "scan", repeat = 2, sql = "SELECT sum(n), max(n) FROM narrow" },
      { measure = "sort", repeat = 2, sql = "SELECT n FROM narrow WHERE n < 50000 ORDER BY -n OFFSET 50000" },
      { measure = "hash", repeat = 2, sql = "SELECT count(*) FROM narrow GROUP BY n % 10 OFFSET 10" },
      { measure = "loop", repeat = 2, sql = "DO $$DECLARE s int = 0; BEGIN FOR n IN 1..400000 LOOP s := s # n; END LOOP; END$$" },
    ]
"#;

/// Two copies of one build, at paths of different lengths.
pub(crate) fn identical(lab: &Lab, methods: &[&str]) {
    let built = lab.installations(&lab.run_text(&step("SELECT 1", ""), "--pairs 1")).remove(0);
    lab.sandbox.shell(&format!("cp -a {built} one; cp -a {built} another-copy-with-a-longer-path"));
    lab.sandbox.write(
        "identical.toml",
        format!("params.run = {:?}\n{IDENTICAL}", (1..=20).collect::<Vec<_>>()),
    );
    for &method in methods {
        let report = lab.json(&format!("run identical.toml --arm a=one --arm b=another-copy-with-a-longer-path --pairs 10 --method {method}"));
        let excluding = count(&report, |row| number(row, "low") > 0.0 || number(row, "high") < 0.0);
        let mean = |measure| {
            rows(&report)
                .iter()
                .skip(measure)
                .step_by(5)
                .map(|row| number(row, "change"))
                .sum::<f64>()
                / 20.0
        };
        let means: Vec<_> = (0..5)
            .map(|measure| {
                format!("{} {:+.2}%", rows(&report)[measure]["measure"], 100.0 * mean(measure))
            })
            .collect();
        println!(
            "  {method}, used for {}; mean changes: {}",
            count(&report, |row| as_asked(row)["method"] == method),
            means.join(", ")
        );
        verdict(
            format!("{excluding} of {} intervals exclude zero", rows(&report).len()),
            excluding <= 9,
            "at most 9 of 100",
        );
    }
}

pub(crate) fn longer_loop(lab: &Lab) {
    let sql = "DO $$DECLARE s int = 0; BEGIN FOR n IN 1..${5_000_000 + x * 150_000} LOOP s := s # n; END LOOP; END$$";
    let report = lab.run_text(&runs(10, &step(sql, "")), "--pairs 12");
    rows(&report).iter().for_each(|row| println!("  {}", describe(row)));
    let worse = count(&report, |row| row["verdict"] == "worse");
    verdict(format!("worse in {worse} of 10 runs"), worse >= 9, "at least 9");
}

/// Each method on a loop of twice the work. Starting psql, or a round trip, takes a little off the ratio.
pub(crate) fn doubled_loop(lab: &Lab) {
    let sql = "DO $$DECLARE s int = 0; BEGIN FOR n IN 1..${(1 + x) * 3_000_000} LOOP s = s # n; END LOOP; END$$";
    let psql = format!("[[step]]\nmeasure = 'm'\nprogram = ['psql', '-c', '{sql}']");
    for (spec, method) in
        [(step(sql, ""), "lockstep"), (step(sql, ""), "pacer"), (psql, "timeshare")]
    {
        let report = lab.run_text(&runs(1, &spec), &format!("--pairs 8 --method {method}"));
        let row = as_asked(&rows(&report)[0]);
        verdict(describe(row), (0.9..1.1).contains(&number(row, "change")), "+90% to +110%");
    }
}
