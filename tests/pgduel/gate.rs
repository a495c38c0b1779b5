//! `--fail-if-worse` and `--out`. The measures are results, so the answers are known.

use crate::support::*;

/// Arm two is 10% worse, give or take the noise.
fn tenth_worse(noise: &str) -> String {
    two_arms(&step(&format!("SELECT 90 + 10 * ${{x}} + {noise}"), "metric = 'result'"))
}

#[test]
fn gate_trips_only_past_its_threshold_also_on_a_stored_job() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .run(&tenth_worse("random() / 10"), "--pairs 6 --method alternate --fail-if-worse 5%");
    let report = run.exits(3).says("Worse by more than 5%: m, +10.0%").json();
    assert!(report["gate"]["tripped"] == true && report["comparisons"][0]["gate"] == "tripped");
    sandbox.pgduel("report 1").exits(0).prints("The gate has tripped");
    sandbox.pgduel("watch 1").exits(3);
    sandbox.pgduel("report 1 --fail-if-worse 9").exits(3);
    sandbox.pgduel("report 1 --fail-if-worse 11").exits(0).says("The gate has passed");
}

#[test]
fn gate_can_be_added_to_an_export_that_is_submitted() {
    let fleet = Fleet::new();
    let _agent = fleet.agent("a", "");
    fleet.sandbox.run(&tenth_worse("random() / 10"), "--pairs 6 --method alternate").exits(0);
    fleet.sandbox.write("job.jsonl", fleet.sandbox.pgduel("export 1").stdout);
    fleet.user("submit job.jsonl --wait --fail-if-worse 5").finish().exits(3);
}

#[test]
fn row_that_could_hide_a_loss_is_named_and_a_failure_wins() {
    let sandbox = Sandbox::new();
    let options = "--pairs 7 --method alternate --fail-if-worse 5";
    // Arm two loses in its first three samples only, which it counts in a file.
    sandbox.shell("mkdir -m 777 counts");
    let counts = format!("{}/${{x}}", sandbox.path("counts").display());
    let sql = format!(
        "CREATE TABLE t(n int); COPY t FROM PROGRAM 'echo >>{counts}; wc -l <{counts}'; SELECT 100 + 10 * ${{x}} * (n < 4)::int FROM t"
    );
    let run = sandbox.run(&two_arms(&step(&sql, "metric = 'result'")), options);
    let report = run.exits(4).says("could hide in: m").json();
    assert!(report["gate"]["cleared"] == false && report["comparisons"][0]["gate"] == "undecided");
    let failing = tenth_worse("0 / ${n}") + "[params]\nn = [0, 1]";
    sandbox.run(&failing, options).exits(1).says("The gate has tripped");
    sandbox.pgduel("report 2 --fail-if-worse 50").exits(1).says("results are missing");
}

#[test]
fn useless_gate_or_output_is_refused_before_any_job() {
    let sandbox = Sandbox::new();
    sandbox.write("spec.toml", tenth_worse("0") + "[params]\nn = [1, 2, 3, 4]");
    for (words, cause) in [
        ("run spec.toml --pairs 6 --fail-if-worse 5", "its 4 comparisons need at least 7"),
        ("run spec.toml --cflags=-O3", "every arm is an installation"),
        ("check --sql SELECT --vary jit=on,off --setting jit=on", "every arm has its own value"),
        ("run spec.toml --fail-if-worse much", "expected a percentage"),
        (&format!("run create-tables --base {} --fail-if-worse 5", installation()), "needs an arm"),
        ("submit spec.toml --fail-if-worse 5", "need --wait"),
        ("run spec.toml --out report.pdf", "must end in"),
        ("run spec.toml --out absent/report.md", "cannot write absent/report.md"),
        ("check spec.toml --format html", "prints no report"),
    ] {
        sandbox.pgduel(words).exits(2).says(cause);
    }
    assert_eq!(sandbox.json("jobs"), serde_json::json!([]));
}

#[test]
fn out_files_take_their_formats_from_their_names() {
    let sandbox = Sandbox::new();
    sandbox
        .run(
            &tenth_worse("0"),
            "--pairs 1 --method alternate --out a.txt --out a.json --out a.md --out a.csv --out a.HTML",
        )
        .exits(0);
    for (file, format) in [
        ("a.txt", "text"),
        ("a.json", "json"),
        ("a.md", "markdown"),
        ("a.csv", "csv"),
        ("a.HTML", "html"),
    ] {
        assert_eq!(
            read(sandbox.path(file)),
            sandbox.pgduel(&format!("report 1 --format {format}")).exits(0).stdout
        );
    }
    assert!(read(sandbox.path("a.csv")).ends_with(",two,alternate,1,110\n"));
}

#[test]
fn stored_job_that_stopped_too_early_for_a_gate_is_refused() {
    let sandbox = Sandbox::new();
    let more = ["a", "b"]
        .map(|name| step("SELECT 1", "metric = 'result'").replace("'m'", &format!("'{name}'")));
    let spec = tenth_worse("0") + &more.concat() + "[sampling]\nmax_pairs = 32";
    sandbox.run(&spec, "--method alternate").exits(0);
    sandbox.pgduel("report 1 --fail-if-worse 5").exits(2).says("too few pairs");
}

#[test]
fn answer_says_when_there_are_too_few_pairs() {
    let sandbox = Sandbox::new();
    sandbox.run(&tenth_worse("random()"), "--pairs 2 --method alternate").exits(0);
    let report = sandbox.pgduel("report 1 --format markdown").prints("too few pairs for a verdict");
    assert!(!report.stdout.contains("not clearly"));
}

#[test]
fn answer_is_about_the_control_if_there_is_no_other_arm() {
    let (sandbox, spec) = (Sandbox::new(), step("SELECT 1", "metric = 'result'"));
    sandbox.run(&spec, &format!("--base {} --control --pairs 6", installation())).exits(0);
    sandbox.pgduel("report 1 --format markdown").prints("arm control is within 2%");
}
