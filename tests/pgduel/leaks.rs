//! Passwords stay out of reports, dumps go when they are told to, and no command overwrites another's file.

use crate::support::*;
use nix::sys::signal::Signal;

#[test]
fn job_runs_with_its_passwords_and_shows_none() {
    let spec = r#"
        [params]
        n = [1, 2]
        pw = "s3cret one"
        [settings]
        primary_conninfo = "host=/nowhere password=s3cret2"
        [[setup]]
        sql = """SET password_encryption = 'md5'; CREATE ROLE r PASSWORD '${pw}';
                 CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
                 CREATE USER MAPPING FOR r SERVER s OPTIONS (password 's3cret3')"""
        [[setup]]
        shell = "PGPASSWORD=s3cret4 psql -c SELECT"
        [[step]]
        when.n = 2
        sql = "CREATE ROLE other PASSWORD 's3cret5' 's3cret5'"
        [[step]]
        measure = "m"
        metric = "result"
        sql = "SELECT count(*) FROM pg_authid WHERE md5('s3c' || 'ret oner') = substr(rolpassword, 4)"
    "#;
    let sandbox = Sandbox::new();
    let run = sandbox.run(spec, &format!("--base {} --pairs 1", installation())).exits(1);
    assert_eq!(medians_of(&run.json(), "m"), [1.0]);
    let run = run.prints("PASSWORD '***'").says("syntax error at or near \"'***'\"");
    let mut quick = sandbox.command(&format!("run --base {} --pairs 1", installation()));
    quick.args(["--sql", "CREATE ROLE r PASSWORD 's3cret6, which is cut short in a name'"]);
    quick.args(["--vary", "primary_conninfo=password=s3cret7,password=s3cret8"]);
    let mut outputs = vec![run, Running::start(&mut quick).finish().exits(0)];
    let reports = ["text", "markdown", "csv", "html"].map(|it| format!("report --format {it}"));
    for command in reports.iter().map(String::as_str).chain(["logs", "show"]) {
        outputs.extend([1, 2].map(|job| sandbox.pgduel(&format!("{command} {job}")).exits(0)));
    }
    outputs.push(sandbox.pgduel("jobs --format json").prints("***"));
    outputs.push(sandbox.pgduel(&format!("check spec.toml --base {}", installation())).exits(0));
    for output in outputs {
        assert!(!format!("{output:?}").contains("s3cret"), "{}{}", output.stdout, output.stderr);
    }
    sandbox.pgduel("export 1").says("keep its export private");
}

#[test]
fn dump_leaves_the_cache_with_its_last_job_or_with_gc_all() {
    let fleet = Fleet::new();
    let sandbox = &fleet.sandbox;
    let submit = |name: &str| {
        sandbox.write(name, format!("-- private {name}\n"));
        let job = format!("--base {} --setup-file {name} --sql SELECT", installation());
        sandbox.pgduel(&format!("submit {job} --on any --dir hub")).exits(0);
    };
    let copies = |name: &str| sandbox.shell(&format!("grep -rl 'private {name}' hub | wc -l"));
    ["a.sql", "b.sql", "b.sql"].into_iter().for_each(submit);
    for words in ["cancel 1", "cancel 2", "prune --before 2999-01-01 -n", "gc", "gc --all -n"] {
        sandbox.pgduel(&format!("{words} --dir hub")).exits(0);
    }
    let left = || ["a.sql", "b.sql"].map(|name| copies(name).trim().parse::<u32>().unwrap());
    assert_eq!(left(), [2, 2]);
    sandbox.pgduel("prune --before 2999-01-01 --dir hub").exits(0);
    assert_eq!(left(), [0, 2]);
    sandbox.pgduel("gc --all --dir hub").exits(0);
    // The store's, for the job that is still queued.
    assert_eq!(left(), [0, 1]);
}

#[test]
fn file_is_replaced_only_by_one_of_its_kind() {
    let fleet = Fleet::new();
    let sandbox = &fleet.sandbox;
    fleet.submit(&two_arms(&step("SELECT 1", "")), "--on any");
    sandbox
        .write("rows.csv", "1,2\n")
        .shell("tar cf rows.tar rows.csv; ln -s hub/store/sled/db link");
    let before = sandbox.shell("cksum rows.*");
    for (words, cause) in [
        ("backup hub/store/sled/db", "within the store"),
        ("backup link", "within the store"),
        ("backup rows.tar", "is no backup"),
        ("backup rows.csv", "is no backup"),
        ("enroll user u --url localhost:1 --out hub/store/jobs.key", "within the store"),
    ] {
        sandbox.pgduel(&format!("{words} --dir hub")).exits(2).says(cause);
    }
    assert_eq!(sandbox.shell("cksum rows.*"), before);
    for words in ["backup all.tar", "report 1 --out report.csv --out report.txt"].repeat(2) {
        sandbox.pgduel(&format!("{words} --dir hub")).exits(0);
    }
}

#[test]
fn files_of_a_killed_command_go_with_the_next_one() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkfifo pipe; mkdir state");
    let partial = || sandbox.shell("find state -name '.pgduel-partial-*'");
    let check = format!("check --base {} --sql SELECT", installation());
    for (words, next) in
        [("restore pipe".to_owned(), "jobs"), (format!("{check} --setup-file pipe"), &*check)]
    {
        // While it is open for writing, a reader waits for more.
        let _pipe =
            std::fs::File::options().read(true).write(true).open(sandbox.path("pipe")).unwrap();
        let reader = sandbox.start(&words);
        let in_use = wait_until("a partial file", || Some(partial()).filter(|it| !it.is_empty()));
        sandbox.pgduel(next).exits(0);
        assert_eq!(partial(), in_use);
        reader.stop(Signal::SIGKILL);
        sandbox.pgduel(next).exits(0);
        assert_eq!(partial(), "");
    }
}
