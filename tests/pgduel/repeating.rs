//! An export as a SPEC, and the joining of jobs.

use crate::support::*;
use serde_json::json;

#[test]
fn export_runs_again_elsewhere_and_joins_its_original() {
    let sandbox = Sandbox::new();
    let spec = two_arms("[[step]]\nmeasure = 'm'\nfile = 'q.sql'\nmetric = 'result'");
    sandbox.write("q.sql", "SELECT ${x}").run(&spec, "--pairs 6 --method alternate").exits(0);
    let export = sandbox.pgduel("export 1").exits(0).stdout;
    sandbox.shell("rm q.sql spec.toml");
    sandbox.write("mailed.txt", format!("\u{feff}{}", export.replace('\n', "\r\n")));
    sandbox.pgduel("run mailed.txt --pairs 7").exits(2).says("repeated as it is");
    sandbox.pgduel("run mailed.txt --arm on=x").exits(2).says("no arm `on`");
    sandbox.json("run mailed.txt --dir reviewer");
    sandbox
        .write("back.jsonl", sandbox.pgduel("export --dir reviewer").stdout)
        .json("import back.jsonl");

    let joined = sandbox.json("report 1 2 1");
    assert_eq!(texts(&joined["hosts"], "name"), ["local#1", "local#2"]);
    assert!(notes(&joined, "installation-repeated"));
    assert_eq!(joined["jobs"], json!(["1", "2"]));
    assert_eq!(joined["comparisons"][1]["arm_samples"], json!(vec![2.0; 6]));
    assert_eq!(joined["cross_host"][0]["agreement"], "agree");

    sandbox.run(&two_arms(&step("SELECT 7", "metric = 'result'")), "--pairs 1").exits(0);
    sandbox.pgduel("report 1 3").exits(2).says("differ in their steps or settings");
    sandbox
        .write("all.jsonl", sandbox.pgduel("export").stdout)
        .pgduel("run all.jsonl")
        .exits(2)
        .says("several jobs");
}

#[test]
fn export_finds_its_commit_and_brings_its_patch() {
    let sandbox = Sandbox::new();
    sandbox.small_source("pg", "exit 1\n").write("x.patch", SMALL_PATCH);
    sandbox.shell("cd pg; git init -q -b master; git add .; git commit -qm one");
    let job = "create-tables --base pg#master --patch x.patch";
    let expected = sandbox.json(&format!("check {job}"))["arms"].take();
    sandbox.pgduel(&format!("run {job}")).exits(1);
    sandbox.write("job.jsonl", sandbox.pgduel("export 1").stdout);
    sandbox
        .shell("rm x.patch; mv pg moved; cd moved; echo 8 >>src/backend/x.c; git commit -qam two");

    assert_eq!(sandbox.json("check job.jsonl --dir a --base moved")["arms"], expected);
    let mut command = sandbox.command("check job.jsonl --dir b --format json");
    command.env("PGDUEL_GIT_MIRROR", format!("file://{}", sandbox.path("moved").display()));
    assert_eq!(Running::start(&mut command).finish().exits(0).json()["arms"], expected);
    sandbox
        .pgduel("check job.jsonl --dir c --base moved#master")
        .exits(2)
        .says("has other content");
    sandbox.pgduel("check job.jsonl --dir d").exits(2).says("--arm base=SOURCE");
}
