use super::*;
use proptest::{prelude::*, test_runner::RngSeed};
use std::fs;

const PATCH: &str = "\
diff --git a/src/backend/x.c b/src/backend/x.c
index 1111111..2222222 100644
--- a/src/backend/x.c
+++ b/src/backend/x.c
@@ -2,6 +2,7 @@
 2
 3
 4
+new
 5
 6
 7
";
const NUMBERS: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
const PATCHED: &str = "1\n2\n3\n4\nnew\n5\n6\n7\n8\n9\n";

/// Applies a patch to a source whose x.c has this content.
fn try_on(
    content: &str,
    patch: impl Into<Vec<u8>>,
    part: Option<usize>,
) -> Result<(Vec<(String, String)>, bool), String> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("unpacked");
    fs::create_dir_all(root.join("src/backend")).unwrap();
    fs::write(root.join("configure"), "c\n").unwrap();
    fs::write(root.join("src/backend/x.c"), content).unwrap();
    std::os::unix::fs::symlink(folder.path(), root.join("out")).unwrap();
    crate::tree::adopt(folder.path(), crate::tree::Kind::Postgres).unwrap();
    let mut source = Patched::open(folder.path()).unwrap();
    let fuzzed =
        apply(&mut source, patch.into(), part).map_err(|error| error.explain("p", "base"))?;
    let text = |path| {
        source
            .read(path)
            .unwrap()
            .map_or("deleted".into(), |bytes| String::from_utf8(bytes).unwrap())
    };
    Ok((
        source.changed_files().into_iter().map(|path| (path.to_owned(), text(path))).collect(),
        !fuzzed.is_empty(),
    ))
}

fn changed(files: &[(&str, &str)]) -> Vec<(String, String)> {
    files.iter().map(|(path, content)| (path.to_string(), content.to_string())).collect()
}

#[test]
fn every_way_of_saving_a_patch_gives_the_same_source() {
    let plain = PATCH.split_once("100644\n").unwrap().1;
    let utf16: Vec<u8> =
        format!("\u{feff}{PATCH}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        PATCH.to_owned(),
        format!("\u{feff}{}", PATCH.replace('\n', "\r\n")),
        PATCH.trim_end().to_owned(),
        format!("From 123\nSubject: [PATCH] x\n\nprose\n---\n x.c | 1 +\n\n{PATCH}-- \n2.39.5\n\n"),
        plain
            .replace("a/src/backend/x.c", "src/backend/x.c.orig\t2026-01-01")
            .replace("b/src", "src"),
        plain.replace("a/src", "../old/src").replace("b/src", "./src"),
    ];
    for text in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let expected = (changed(&[("src/backend/x.c", PATCHED)]), false);
        assert_eq!(
            try_on(NUMBERS, &*text, None),
            Ok(expected),
            "{}",
            String::from_utf8_lossy(&text)
        );
    }
}

#[test]
fn an_offset_is_quiet_and_fuzz_is_reported() {
    let file = |content: String| changed(&[("src/backend/x.c", &content)]);
    assert_eq!(
        try_on(&format!("0\n{NUMBERS}"), PATCH, None),
        Ok((file(format!("0\n{PATCHED}")), false))
    );
    assert_eq!(
        try_on(&NUMBERS.replace('2', "two"), PATCH, None),
        Ok((file(PATCHED.replace('2', "two")), true))
    );
}

#[test]
fn changed_whitespace_is_named_as_the_cause() {
    let spaced = PATCH.replace("\n 4\n", "\n 4 \n");
    let untabbed = PATCH.replace("\n 4\n", "\n     4\n");
    for (content, patch) in [(NUMBERS.to_owned(), spaced), (NUMBERS.replace('4', "\t4"), untabbed)]
    {
        assert!(try_on(&content, patch, None).unwrap_err().contains("spaces and tabs"));
    }
}

#[test]
fn files_are_created_deleted_and_renamed() {
    let patch = "diff --git a/configure b/configure\ndeleted file mode 100644\n--- a/configure\n+++ /dev/null\n@@ -1 +0,0 @@\n-c\n\
                 diff --git a/new/y.c b/new/y.c\nnew file mode 100644\n--- /dev/null\n+++ b/new/y.c\n@@ -0,0 +1 @@\n+y\n\\ No newline at end of file\n\
                 diff --git a/src/backend/x.c b/z.c\nsimilarity index 100%\nrename from src/backend/x.c\nrename to z.c\n";
    let expected = changed(&[
        ("configure", "deleted"),
        ("new/y.c", "y"),
        ("src/backend/x.c", "deleted"),
        ("z.c", NUMBERS),
    ]);
    assert_eq!(try_on(NUMBERS, patch, None), Ok((expected, false)));
}

#[test]
fn new_file_needs_no_dev_null() {
    let creating = |name| format!("--- a/{name}\n+++ b/{name}\n@@ -0,0 +1,2 @@\n+y\n+z\n");
    assert_eq!(
        try_on(NUMBERS, creating("new.c"), None),
        Ok((changed(&[("new.c", "y\nz\n")]), false))
    );
    let error = try_on("y\nz\n", creating("src/backend/x.c"), None).unwrap_err();
    assert!(error.contains("already applied"), "{error}");
}

#[test]
fn already_applied_is_said_only_of_a_patch_that_is() {
    let other = "--- a/configure\n+++ b/configure\n@@ -1 +1 @@\n-c\n+d\n";
    let removal = PATCH.replace("+new", "-old").replace("-2,6 +2,7", "-2,7 +2,6");
    for (content, patch, message) in [
        (
            PATCHED,
            format!("{PATCH}{other}"),
            "src/backend/x.c has its changes, but configure does not",
        ),
        (
            PATCHED,
            format!("{other}{PATCH}"),
            "src/backend/x.c has its changes, but configure does not",
        ),
        (
            NUMBERS,
            "--- a/never.c\n+++ /dev/null\n@@ -1 +0,0 @@\n-c\n".into(),
            "there is no file never.c",
        ),
        ("4\n5\n", removal, "hunk 1 of src/backend/x.c"),
    ] {
        let error = try_on(content, &*patch, None).unwrap_err();
        assert!(error.contains(message) && !error.contains("already applied"), "{patch}: {error}");
    }
    // Another function, further down, has the line that the patch adds to this one.
    let content = format!("0\n{NUMBERS}{PATCHED}");
    let expected = changed(&[("src/backend/x.c", &format!("0\n{PATCHED}{PATCHED}"))]);
    assert_eq!(try_on(&content, PATCH, None), Ok((expected, false)));
    let bare_removal = "--- a/src/backend/x.c\n+++ b/src/backend/x.c\n@@ -2 +1,0 @@\n-4\n";
    let expected = changed(&[("src/backend/x.c", &NUMBERS.replace("4\n", ""))]);
    assert_eq!(try_on(NUMBERS, bare_removal, None), Ok((expected, false)));
}

#[test]
fn a_number_picks_one_of_several_diffs() {
    let text =
        format!("{PATCH}\nAnd a timer:\n--- a/configure\n+++ b/configure\n@@ -1 +1 @@\n-c\n+d\n");
    assert_eq!(try_on(NUMBERS, &*text, Some(2)), Ok((changed(&[("configure", "d\n")]), false)));
    assert!(try_on(NUMBERS, text, Some(3)).is_err());
}

#[test]
fn what_would_mislead_is_refused_by_name() {
    let creating = |path: &str| format!("--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+y\n");
    for (content, patch, message) in [
        (PATCHED, PATCH.to_owned(), "already applied"),
        (&PATCHED.replace('2', "two"), PATCH.to_owned(), "already applied"),
        ("other\n", PATCH.to_owned(), "hunk 1 of src/backend/x.c"),
        (NUMBERS, PATCH.replace("x.c", "gone.c"), "there is no file src/backend/gone.c"),
        (
            NUMBERS,
            "--- a/configure\n+++ b/configure\n@@ -1 +1 @@\n-c\n+c\n".into(),
            "changes nothing",
        ),
        (
            NUMBERS,
            "diff --git a/configure b/configure\nold mode 100644\nnew mode 100755\n".into(),
            "changes nothing",
        ),
        (NUMBERS, format!("<!DOCTYPE html><pre>\n{PATCH}</pre>"), "no diff"),
        (NUMBERS, format!(" 2 files changed, 2 insertions(+)\n\n{PATCH}"), "cut short"),
        (NUMBERS, "diff --git a/l b/l\nnew file mode 120000\n".into(), "symbolic link"),
        (NUMBERS, PATCH.replace(" 4\n", " 4\nwrapped\n"), "damaged at line 9"),
        (NUMBERS, format!("{PATCH}+more\n"), "longer than its header"),
        (NUMBERS, format!("{PATCH} 8\n+more\n"), "longer than its header"),
        (
            &format!("0\n{}{NUMBERS}", NUMBERS.replace('5', "new")),
            PATCH.replace("+new\n 5", "-5\n+new").replace("+2,7", "+2,6"),
            "already applied",
        ),
        (
            NUMBERS,
            format!("{PATCH}diff --git a/b b/b\nindex 1..2\nBinary files a/b and b/b differ\n"),
            "binary",
        ),
        (NUMBERS, creating("b/../../evil"), "inside the source tree"),
        (NUMBERS, creating("/tmp/evil"), "inside the source tree"),
        (NUMBERS, creating("b/out/evil"), "inside the source tree"),
    ] {
        let error = try_on(content, &*patch, None).unwrap_err();
        assert!(error.contains(message), "{patch}: {error}");
    }
}

#[test]
fn a_patch_cut_at_any_line_is_refused() {
    for (end, _) in PATCH.trim_end().match_indices('\n') {
        let error = try_on(NUMBERS, &PATCH[..=end], None).unwrap_err();
        assert!(error.contains("cut short"), "{end}: {error}");
    }
}

#[test]
fn a_copy_starts_from_the_file_before_its_edits() {
    let copy = "diff --git a/src/backend/x.c b/y.c\nsimilarity index 100%\ncopy from src/backend/x.c\ncopy to y.c\n";
    assert_eq!(
        try_on(NUMBERS, format!("{PATCH}{copy}"), None),
        Ok((changed(&[("src/backend/x.c", PATCHED), ("y.c", NUMBERS)]), false))
    );
}

#[test]
fn a_quoted_name_is_decoded() {
    let patch = "--- /dev/null\n+++ \"b/caf\\303\\251 \\\"x\\\"\"\n@@ -0,0 +1 @@\n+y\n";
    assert_eq!(try_on(NUMBERS, patch, None), Ok((changed(&[("café \"x\"", "y\n")]), false)));
}

/// Lines that look like a diff's own, each made unique so that the diff has one place to apply.
fn file_content(picks: &[Option<usize>], ends_well: bool) -> String {
    const STARTS: [&str; 8] = ["x", "\t", " ", "-- ", "++ ", "*** ", "! ", "@@ -"];
    let lines = picks
        .iter()
        .enumerate()
        .filter_map(|(index, pick)| Some(format!("{}{index}", STARTS[(*pick)?])));
    lines.collect::<Vec<_>>().join("\n") + if ends_well { "\n" } else { "" }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 150, ..Default::default() })]

    #[test]
    fn what_diff_writes_in_any_style_gives_the_new_file(
        old in prop::collection::vec(prop::option::weighted(0.9, 0..8_usize), 1..30),
        edits in prop::collection::vec((0..30_usize, prop::option::of(0..8_usize)), 1..5),
        endings in any::<[bool; 2]>(),
        style in prop::sample::select(vec!["-u", "-c", "-U1", "-C1", "-U0", "-C0"]),
        is_crlf in any::<bool>(),
    ) {
        let mut new = old.clone();
        edits.into_iter().for_each(|(at, pick)| new[at % old.len()] = pick);
        let (old, new) = (file_content(&old, endings[0]), file_content(&new, endings[1]));
        prop_assume!(old != new);
        let folder = tempfile::tempdir().unwrap();
        [("old", &old), ("new", &new)].into_iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        let labels = ["-L", "a/src/backend/x.c", "-L", "b/src/backend/x.c", "old", "new"];
        let diff = std::process::Command::new("diff").arg(style).args(labels).current_dir(&folder).output().unwrap();
        let diff = format!("Prose.\n\n{}\nMore.", String::from_utf8(diff.stdout).unwrap());
        let diff = if is_crlf { diff.replace('\n', "\r\n") } else { diff };
        prop_assert_eq!(try_on(&old, &*diff, None), Ok((changed(&[("src/backend/x.c", &new)]), false)), "{}", diff);
    }
}
