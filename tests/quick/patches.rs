//! Patches as hackers have them, made by the real tools.

use crate::support::*;
use serde_json::{Value, json};

/// A repository whose two commits after `v0` edit, rename, add and delete, and their patches in `series/`.
const HISTORY: &str = r#"
    cd pg; seq 100 >old.c; seq 5 >gone.c; head -c 3000 /dev/urandom >logo.png; printf '\0' >>logo.png
    git init -q -b master; git add .; git commit -qm start; git tag v0; git archive --prefix=a/ v0 | tar xC ..
    printf '1\n2\n3\nfour = 4 \n5\n6\n7\n' >src/backend/x.c; git mv old.c new.c; git commit -qam 'First'
    printf '1\n2\n3\nfour = 4 \n5\n6\n7\n8' >src/backend/x.c; git rm -q gone.c; echo fresh >fresh.c; git add .; git commit -qm 'Second'
    git archive --prefix=b/ HEAD | tar xC ..; git format-patch -q -v10 --cover-letter -o ../series v0
"#;

/// usage: attach ENCODING FILE...
const ATTACH: &str = r#"
    encoding=$1; shift
    printf 'From: a@pgduel.invalid\nSubject: Re: faster\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="B"\n\n'
    printf -- '--B\nContent-Type: text/plain\n\nSee the attachments.\n%s\n' "$INLINE"
    for file; do
      printf -- '--B\nContent-Type: text/x-patch\nContent-Disposition: attachment; filename="%s"\n' "${file##*/}"
      printf 'Content-Transfer-Encoding: %s\n\n' "$encoding"
      if [ "$encoding" = base64 ]; then base64 <"$file"; else perl -MMIME::QuotedPrint -0777 -ne 'print encode_qp($_)' "$file"; fi
      echo
    done
    echo --B--
"#;

fn history() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.small_source("pg", "exit 1\n").script("attach", ATTACH).shell(HISTORY);
    sandbox
        .write("timer.diff", "--- a/configure\n+++ b/configure\n@@ -1 +1 @@\n-exit 1\n+exit 2\n");
    sandbox
}

fn check(sandbox: &Sandbox, patches: &str) -> Value {
    sandbox.json(&format!("check create-tables --base a --patch {patches}"))
}

fn digest_of(sandbox: &Sandbox, source: &str) -> Value {
    sandbox.json(&format!("check create-tables --base {source}"))["arms"][0]["source_digest"].take()
}

#[test]
fn equal_content_has_one_digest_in_every_form() {
    let sandbox = history();
    sandbox.shell(
        r#"
        git -C pg diff v0 >git.diff; git -C pg diff --no-prefix v0 >p0.diff; git -C pg format-patch --stdout v0 >joined.patch
        git -C pg format-patch --stdout --attach v0 >attached.mbox
        diff -ruN a b >unified.diff || true; diff -rcN a b >context.diff || true
        { printf '\357\273\277'; sed 's/$/\r/' joined.patch; } >windows.patch
        { echo 'Try this:'; cat git.diff; printf 'Thanks'; } >prose.txt
        gzip <git.diff >gz.patch; bzip2 <git.diff >bz2.gz; xz <joined.patch >xz
        zip -qr series.zip series; tar czf series.tgz series; tar cf series.tar -C series .
        ./attach base64 series/*0002* series/*0001* >base64.eml; ./attach base64 series.tgz >packed.eml
        ./attach quoted-printable series/* | sed 's/$/\r/' >quoted.eml
        { printf 'Subject: x\nContent-Transfer-Encoding: quoted-printable\n\n'; perl -MMIME::QuotedPrint -0777 -ne 'print encode_qp($_)' git.diff; } >inline.eml
        cat series/*0002* series/*0000* series/*0001* >shuffled.mbox
        "#,
    );
    let (expected, url) =
        (digest_of(&sandbox, "b"), format!("{}/series.zip", serve(sandbox.path(""))));
    let glob = sandbox.shell("echo series/*");
    let forms = "git.diff p0.diff joined.patch attached.mbox unified.diff context.diff windows.patch prose.txt gz.patch bz2.gz xz \
                 series series.zip series.tgz series.tar base64.eml packed.eml quoted.eml inline.eml shuffled.mbox";
    for form in forms.split(' ').chain([&*url, &*glob]) {
        let plan = check(&sandbox, form);
        assert_eq!(
            (&plan["arms"][1]["source_digest"], &plan["warnings"]),
            (&expected, &json!([])),
            "{form}"
        );
    }
}

#[test]
fn binary_diffs_apply_even_within_another_repository() {
    let sandbox = history();
    sandbox.shell(
        "cd pg; git checkout -q v0; echo more >>logo.png; printf '\\0new' >new.png; git add .; git commit -qm images
         git diff --binary v0 >../binary.diff; git diff v0 >../lacking.diff; git diff --binary HEAD v0 >../undo.diff; mkdir .git/tmp",
    );
    let mut command =
        sandbox.command("check create-tables --base a --patch binary.diff --format json");
    let plan =
        Running::start(command.env("TMPDIR", sandbox.path("pg/src"))).finish().exits(0).json();
    assert_eq!(plan["arms"][1]["source_digest"], digest_of(&sandbox, "pg#HEAD"));
    let undone = sandbox.json("check create-tables --base pg#HEAD --patch undo.diff");
    assert_eq!(undone["arms"][1]["source_digest"], digest_of(&sandbox, "a"));
    sandbox
        .pgduel("check create-tables --base pg#HEAD --patch binary.diff")
        .exits(2)
        .says("already applied");
    sandbox
        .pgduel("check create-tables --base a --patch lacking.diff")
        .exits(2)
        .says("git diff --binary");
}

#[test]
fn only_the_newest_series_is_applied_and_all_else_is_listed() {
    let sandbox = history();
    sandbox.shell(
        "git -C pg format-patch -q -v2 -o ../series v0; mkdir series/__MACOSX; echo notes >series/README
         for name in .hidden.patch __MACOSX/._x nocfbot-0003-timer.patch; do cp timer.diff series/$name; done
         for version in 2 10; do echo 'From a Fri Dec 25 10:00:00 2026'; ./attach quoted-printable series/v$version-000[12]*; done >thread.mbox",
    );
    let arm = &check(&sandbox, "series")["arms"][1];
    assert_eq!(
        texts(&arm["patches"], "name"),
        ["series/v10-0001-First.patch", "series/v10-0002-Second.patch"]
    );
    let mut reasons = texts(&arm["skipped"], "reason");
    reasons.sort_unstable();
    let nocfbot = "it is marked nocfbot; name it directly to apply it";
    assert_eq!(
        reasons,
        [
            "it holds no diff",
            "it is a cover letter",
            "it is hidden",
            "it is macOS's metadata",
            nocfbot,
            "v10 is newer",
            "v10 is newer"
        ]
    );
    for list in ["thread.mbox".into(), sandbox.shell("echo series/v*")] {
        assert_eq!(
            check(&sandbox, &list)["arms"][1]["source_digest"],
            arm["source_digest"],
            "{list}"
        );
    }
    assert_eq!(
        check(&sandbox, "series/nocfbot-0003-timer.patch")["arms"][1]["changed_files"],
        json!(["configure"])
    );
    sandbox
        .pgduel("run create-tables --base a --patch series --full")
        .exits(1)
        .prints("skipped series/README: it holds no diff");
}

#[test]
fn resent_or_oddly_versioned_patches_give_only_the_latest() {
    let sandbox = history();
    sandbox.shell(
        "git -C pg format-patch -q -o ../plain v0; cp timer.diff plain/0003-withdrawn.patch
         for files in 'plain/*' 'plain/000[12]*'; do echo 'From a Fri Dec 25 10:00:00 2026'; ./attach base64 $files; done >resent.mbox
         git -C pg diff v0 >all.diff; mkdir -p folders/x-v1 folders/x-v2 infix dated suffix bare
         pair() { cp timer.diff $1; cp all.diff $2; }
         pair folders/x-v1/0001-a.patch folders/x-v2/0001-a.patch; pair infix/0001-v2-a.patch infix/0001-v10-a.patch
         pair dated/20260101-a.patch dated/20261225-a.patch; pair suffix/a_v2.diff suffix/a_v10.diff; pair bare/a.patch bare/v2-a.patch",
    );
    for form in ["resent.mbox", "folders", "infix", "dated", "suffix", "bare"] {
        let plan = check(&sandbox, form);
        assert_eq!(
            (&plan["arms"][1]["source_digest"], &plan["warnings"]),
            (&digest_of(&sandbox, "b"), &json!([])),
            "{form}"
        );
    }
}

#[test]
fn extra_or_missing_diffs_draw_a_warning_and_can_be_picked_by_number() {
    let sandbox = history();
    sandbox.shell(
        "cat series/*0001* timer.diff >signed.txt; INLINE=$(cat timer.diff) ./attach base64 series/*000[12]* >both.eml
         diff -ru a b >lone.diff || true; mkdir half; cp series/*000[01]* half",
    );
    for (patch, code, changes_configure) in [
        ("signed.txt", "patch-after-signature", true),
        ("both.eml", "patch-skipped", false),
        ("half", "patch-incomplete", false),
    ] {
        let plan = check(&sandbox, patch);
        assert_eq!(
            (texts(&plan["warnings"], "code"), plan["arms"][1]["changed_files"][0] == "configure"),
            (vec![code], changes_configure),
            "{patch}"
        );
    }
    sandbox
        .pgduel("check create-tables --base a --patch lone.diff")
        .exits(2)
        .says("without their content");
    sandbox.shell("{ echo 'Only in assert builds: check it.'; git -C pg diff v0; } >prose.diff");
    check(&sandbox, "prose.diff");
    sandbox.shell(
        "mkdir -p scattered/x scattered/y; cp timer.diff scattered/x; git -C pg diff v0 >scattered/y/all.diff
         for files in series/*0001* series/*0002*; do echo 'From a Fri Dec 25 10:00:00 2026'; ./attach base64 $files; done >thread.mbox",
    );
    assert!(warns(&check(&sandbox, "scattered"), "patch-scattered"));
    assert!(warns(&check(&sandbox, "thread.mbox"), "patch-thread"));
    sandbox
        .pgduel("check create-tables --base a --patch signed.txt")
        .prints("signed.txt#2: configure");
    for list in ["signed.txt#1 --instrument signed.txt#2", "both.eml --instrument both.eml#1"] {
        assert_eq!(check(&sandbox, list)["arms"][0]["changed_files"], json!(["configure"]));
    }
}

#[test]
fn what_is_no_whole_patch_is_refused_by_name() {
    let sandbox = history();
    sandbox.shell(
        r#"
        : >empty.patch; echo '<!DOCTYPE html><h1>403</h1>' >page.patch; printf 'From: a@pgduel.invalid\nSubject: hi\n\nHello\n' >hello.eml
        ./attach base64 >bare.eml; ./attach base64 series/*0001* | sed '$d' | sed '$d' | sed '$d' >cut.eml
        sed '/^diff --git a.src/,$d' series/*0002* >cut.patch; gzip <timer.diff | head -c 40 >cut.gz
        cp -R series spoilt; cp page.patch spoilt/v10-0003-third.patch; mkdir nothing
        head -c 70000000 /dev/zero | gzip -1 >bomb.gz; (cd series; zip -q ../escape.zip ../timer.diff)
        cp timer.diff deep; for n in 1 2 3 4 5 6 7 8 9; do gzip deep; mv deep.gz deep; done
        "#,
    );
    let url = serve(sandbox.path(""));
    for (patch, cause) in [
        ("empty.patch", "patch empty.patch is empty"),
        ("timer.diff page.patch", "patch page.patch is an HTML page"),
        ("spoilt", "patch spoilt/v10-0003-third.patch is an HTML page"),
        ("hello.eml", "hello.eml is a mail without a patch"),
        ("timer.diff bare.eml", "bare.eml is a mail without a patch"),
        ("cut.eml", "cut short"),
        ("cut.patch", "patch cut.patch is cut short"),
        ("cut.gz", "cut.gz is damaged or cut short"),
        ("series/v10-0000-cover-letter.patch", "it is a cover letter"),
        ("nothing", "nothing holds no patch"),
        ("series series", "already applied"),
        ("series#9", "numbered 1 to 2"),
        ("bomb.gz", "unpacks to over 64 MiB"),
        ("deep", "nested over 8 deep"),
        ("escape.zip", "../timer.diff, which lies outside"),
        (&format!("{url}/absent.patch"), "404"),
    ] {
        sandbox
            .pgduel(&format!("check create-tables --base a --patch {patch}"))
            .exits(2)
            .says(cause);
    }
}

#[test]
fn each_patch_makes_cumulative_arms_that_all_carry_the_instrument() {
    let sandbox = history();
    let all = check(&sandbox, "series --instrument timer.diff --each-patch --control");
    assert_eq!(texts(&all["arms"], "name"), ["base", "patched-1", "patched", "control"]);
    for (arm, patches) in [(1, "series#1"), (2, "series")] {
        let alone = check(&sandbox, &format!("{patches} --instrument timer.diff"));
        assert_eq!(all["arms"][arm]["source_digest"], alone["arms"][1]["source_digest"]);
    }
    let tuned = "[[arm]]\nname = 'a'\nsource = 'a'\n[[arm]]\nname = 'b'\npatches = ['series']\nsettings.jit = 'off'\n";
    sandbox.write("tuned.toml", tuned.to_owned() + &step("SELECT 1", ""));
    sandbox.pgduel("check tuned.toml --each-patch").exits(2).says("settings or vars of its own");
    sandbox.pgduel("check create-tables --base a --each-patch").exits(2).says("needs an arm");
}

#[test]
fn quilt_series_says_which_patches_count_and_in_which_order() {
    let sandbox = history();
    sandbox.shell("mkdir quilt; cp series/*0001* quilt/z.patch; cp series/*0002* quilt/a.patch; cp timer.diff quilt/m.patch");
    sandbox.write(
        "quilt/series",
        "\u{feff}# the order\r\nz.patch -p1\r\n\r\n#m.patch\r./a.patch # last",
    );
    sandbox.shell("tar czf quilt.tgz quilt");
    for form in ["quilt", "quilt.tgz", "quilt/series", &sandbox.shell("echo quilt/*")] {
        let arm = &check(&sandbox, form)["arms"][1];
        assert_eq!(arm["source_digest"], digest_of(&sandbox, "b"), "{form}");
        assert!(texts(&arm["skipped"], "reason").contains(&"`series` does not list it"), "{arm}");
    }
    sandbox.shell("mkdir beside; git -C pg diff v0 >beside/real.patch; cp quilt.tgz beside; cp timer.diff quilt/forgotten.patch");
    for form in ["beside", "quilt/series quilt/forgotten.patch"] {
        let plan = check(&sandbox, form);
        assert_eq!(plan["arms"][1]["source_digest"], digest_of(&sandbox, "b"), "{form}");
        assert!(texts(&plan["warnings"], "code").contains(&"patch-skipped"), "{form}");
    }
    for (series, cause) in [
        ("z.patch\nlost.patch", "quilt/series:2: there is no patch lost.patch"),
        ("z.patch -R", "`-R` is not supported"),
        ("#z.patch", "quilt holds no patch"),
    ] {
        sandbox
            .write("quilt/series", series)
            .pgduel("check create-tables --base a --patch quilt")
            .exits(2)
            .says(cause);
    }
}

#[test]
fn diff_that_only_came_along_with_the_patches_is_skipped_aloud() {
    let sandbox = history();
    sandbox.shell(
        "git -C pg diff v0 >real.patch; mkdir results packed loose text both newer; cp timer.diff results; echo 1 >results/tps.csv
         tar czf results-v2.tar.gz results; cp real.patch results-v2.tar.gz packed; cp -R real.patch results loose
         cp real.patch text; cp timer.diff text/notes.txt; ./attach base64 real.patch results-v2.tar.gz >mail.eml
         mkdir work; cp real.patch work; tar czf both/work.tgz work; cp results-v2.tar.gz both
         cp timer.diff newer/v1-0001-First.patch; tar czf newer/v10.tgz series",
    );
    for form in ["packed", "loose", "text", "mail.eml", "both", "newer"] {
        let plan = check(&sandbox, form);
        assert_eq!(plan["arms"][1]["source_digest"], digest_of(&sandbox, "b"), "{form}");
        let expected: &[&str] = if form == "newer" { &[] } else { &["patch-skipped"] };
        assert_eq!(texts(&plan["warnings"], "code"), expected, "{form}");
    }
}
