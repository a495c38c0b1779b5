//! Every form of source, and what is refused before anything is built.

use crate::support::*;
use serde_json::json;

fn digest(sandbox: &Sandbox, options: &str) -> String {
    let plan = sandbox.json(&format!("check grant-revoke {options}"));
    texts(&plan["arms"], "source_digest").pop().unwrap().to_owned()
}

fn repository() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .small_source("pg", "exit 1")
        .write("pg/.gitignore", "*.o\nconfig.status\n")
        .write("four.patch", SMALL_PATCH);
    sandbox.shell("cp -R pg plain; cd pg; git init -q -b master; git add .; git commit -qm first; git tag -am v1 v1");
    sandbox
}

#[test]
fn equal_content_has_one_digest_in_every_form() {
    let sandbox = repository();
    let commit = sandbox.shell(
        "mkdir -p www/v18.0; tar czf plain.tgz plain; tar cJf xz.tar.gz plain; tar cf flat.tar -C plain .
         cp -R plain built; touch built/config.status built/src/backend/x.o
         tar cjf www/v18.0/postgresql-18.0.tar.bz2 plain
         (cd www/v18.0; shasum -a 256 postgresql-18.0.tar.bz2 >postgresql-18.0.tar.bz2.sha256)
         git -C pg rev-parse HEAD",
    );
    let (web, git) =
        (serve(sandbox.path("www")), format!("file://{}", sandbox.path("pg").display()));
    let expected = digest(&sandbox, "--base plain");
    let remote = [
        format!("{git}#master"),
        format!("{git}#{}", &commit[..8]),
        format!("{web}/v18.0/postgresql-18.0.tar.bz2"),
    ];
    for source in ["pg", "pg#master", "pg#v1", "built", "plain.tgz", "xz.tar.gz", "flat.tar"]
        .into_iter()
        .chain(remote.iter().map(String::as_str))
    {
        assert_eq!(digest(&sandbox, &format!("--base {source}")), expected, "{source}");
    }
    let release = |version| {
        Running::start(
            sandbox
                .command(&format!("check grant-revoke --base release:{version}"))
                .env("PGDUEL_MIRROR", &web),
        )
        .finish()
    };
    release("18.0").exits(0).prints(&expected);
    sandbox.pgduel("check grant-revoke --base release:18.1").exits(1).says("cannot download");
    release("18.1").exits(2).says("404");
    sandbox
        .write("www/v18.2/postgresql-18.2.tar.bz2", "damaged")
        .write("www/v18.2/postgresql-18.2.tar.bz2.sha256", "0".repeat(64));
    release("18.2").exits(2).says("does not match its published checksum");
}

#[test]
fn folder_includes_uncommitted_changes_and_is_never_written_to() {
    let sandbox = repository();
    let patched = sandbox.json("check grant-revoke --base pg --patch four.patch");
    assert_eq!(
        (&patched["points"], &patched["arms"][1]["changed_files"]),
        (&json!(2), &json!(["src/backend/x.c"]))
    );
    sandbox.shell("cd pg; patch -p1 <../four.patch; touch ignored.o");
    let snapshot = || sandbox.shell("find pg -type f | sort | xargs shasum; ls -lR pg");
    let before = snapshot();
    assert_eq!(patched["arms"][1]["source_digest"], digest(&sandbox, "--base pg"));
    assert_eq!(patched["arms"][0]["source_digest"], digest(&sandbox, "--base pg#HEAD"));
    sandbox.pgduel("run grant-revoke --base pg").exits(1).says("configure failed");
    assert_eq!(snapshot(), before);
}

#[test]
fn unusable_patch_or_source_exits_2_before_a_job_is_made() {
    let sandbox = repository();
    sandbox
        .write("other.patch", SMALL_PATCH.replace("-4", "-5"))
        .write("page.tar.gz", "<html>")
        .write("huge.patch", vec![b'\n'; (16 << 20) + 1]);
    sandbox.write("undo.patch", SMALL_PATCH.replace("-4\n+four", "-four\n+4"));
    for (options, cause) in [
        ("--base pg#master --patch other.patch", "patch other.patch does not apply to pg#master ("),
        ("--base pg --patch four.patch four.patch", "already applied"),
        ("--base pg --patch four.patch undo.patch --instrument four.patch", "change nothing"),
        ("--base pg --patch huge.patch", "over the limit of 16 MiB"),
        ("--patch four.patch", "give one with --base"),
        (&format!("--base {} --patch four.patch", installation()), "cannot take the patch"),
        ("--base pg#nothing", "cannot find `nothing` in pg"),
        ("--base page.tar.gz", "not a tar file"),
        ("--base pg/src", "neither an installation"),
    ] {
        sandbox.pgduel(&format!("run grant-revoke {options}")).exits(2).says(cause);
    }
    assert_eq!(sandbox.json("jobs"), json!([]));
}

#[test]
fn report_has_the_date_of_each_arms_commit() {
    let sandbox = repository();
    sandbox.shell(
        "GIT_COMMITTER_DATE=2020-02-03T04:05:06Z git -C pg commit -q --allow-empty -m later",
    );
    for source in ["pg", "pg#master"] {
        // This source builds no server, but the job is on record.
        let report =
            sandbox.run(&step("SELECT 1", ""), &format!("--base {source}")).exits(1).json();
        assert_eq!(report["hosts"][0]["arms"][0]["committed_at"], "2020-02-03T04:05:06Z");
    }
}

#[test]
fn fuzz_is_a_warning_in_the_plan_and_in_the_report() {
    let sandbox = repository();
    sandbox.write("fuzzy.patch", SMALL_PATCH.replace(" 1\n", " one\n"));
    for command in ["check", "run"] {
        let output = sandbox
            .pgduel(&format!(
                "{command} grant-revoke --base pg --instrument fuzzy.patch --format json"
            ))
            .json();
        assert_eq!(texts(&output["warnings"], "code"), ["patch-fuzz"]);
    }
}

#[test]
fn missing_build_tools_are_named_before_anything_starts() {
    let sandbox = repository();
    sandbox.shell("mkdir bin; ln -s \"$(command -v make)\" \"$(command -v perl)\" bin");
    let mut command = sandbox.command("run grant-revoke --base plain");
    let refused =
        Running::start(command.env("PATH", sandbox.path("bin")).env_remove("CC")).finish().exits(1);
    // On macOS, Homebrew's are found whatever PATH says.
    let others = if std::env::consts::OS == "linux" { ", bison, flex." } else { "" };
    refused.says(&format!("a C compiler (cc){others}"));
    assert_eq!(sandbox.json("jobs"), json!([]));
}

#[test]
fn applied_patch_is_noticed_also_by_a_patch_program_that_tells_no_offsets() {
    let sandbox = Sandbox::new();
    // The hunk would fit once more, further down.
    sandbox.small_source("pg", "").write("four.patch", SMALL_PATCH);
    sandbox.write("pg/src/backend/x.c", "1\n2\n3\nfour\n5\n6\n7\n1\n2\n3\n4\n5\n6\n7\n");
    let real = sandbox.shell("command -v gpatch || command -v patch");
    sandbox.script("bin/gpatch", &format!("exec {real} \"$@\" >/dev/null"));
    let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    let mut check = sandbox.command("check grant-revoke --base pg --patch four.patch");
    Running::start(check.env("PATH", path)).finish().exits(2).says("already applied");
}

#[test]
fn name_of_two_refs_is_refused_and_a_remotes_branch_is_found() {
    let sandbox = repository();
    sandbox.shell(
        "cd pg; git branch same; git tag same; git checkout -qb x; patch -p1 <../four.patch; git commit -qam four
         git branch topic; git checkout -q master; git tag -am x x; git clone -q . ../clone
         git clone -q -b topic . ../fork; git -C ../fork branch master origin/master",
    );
    let [first, second] =
        ["plain", "plain --patch four.patch"].map(|it| digest(&sandbox, &format!("--base {it}")));
    for place in [String::new(), format!("file://{}", sandbox.path("").display())] {
        for name in ["x", "x~0"] {
            let refused = sandbox.pgduel(&format!("check grant-revoke --base {place}pg#{name}"));
            refused.exits(2).says("ambiguous").says("refs/heads/x").says("refs/tags/x");
        }
        for (source, expected) in [
            ("pg#refs/heads/x", &second),
            ("pg#tags/x", &first),
            ("pg#same", &first),
            ("clone#topic", &second),
            ("clone#topic~1", &first),
            ("fork#HEAD~0", &second),
        ] {
            assert_eq!(
                digest(&sandbox, &format!("--base {place}{source}")),
                *expected,
                "{place}{source}"
            );
        }
    }
}

#[test]
fn download_that_breaks_off_is_no_fault_of_the_input() {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nshort").ok();
        }
    });
    let sandbox = repository();
    for options in [format!("--base {url}/pg.tgz"), format!("--base plain --patch {url}/a.patch")] {
        sandbox.pgduel(&format!("check grant-revoke {options}")).exits(1).says("cannot download");
    }
}

#[test]
fn password_or_token_in_a_url_reaches_no_report_export_or_message() {
    let sandbox = repository();
    sandbox.shell("tar czf plain.tgz plain");
    let web = serve(sandbox.path("")).replace("://", "://me:s3cret@");
    let spec = |source: &str| {
        let patch = format!("{web}/four.patch?token=s3cret");
        format!(
            "[[arm]]\nname = 'a'\nsource = '{source}'\npatches = ['{patch}']\n{}",
            step("SELECT 1", "")
        )
    };
    let run = sandbox
        .run(&spec(&format!("{web}/plain.tgz?key=s3cret")), "")
        .exits(1)
        .says("configure failed");
    let absent = sandbox
        .pgduel(&format!("check grant-revoke --base {web}/absent.git?key=s3cret#master"))
        .exits(2);
    let others = ["export", "report 1 --format html", "logs 1"].map(|words| sandbox.pgduel(words));
    for output in others.into_iter().chain([run, absent]) {
        assert!(!format!("{output:?}").contains("s3cret"), "{output:?}");
    }
    let by_param =
        format!("params.key = 's3cret'\n{}", spec(&format!("{web}/plain.tgz?key=${{key}}")));
    sandbox.run(&by_param, "").exits(2).says("every report lists the params");
}
