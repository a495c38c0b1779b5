use super::*;
use crate::plan::Pairs;
use crate::{Digest, Value};

/// Takes every source for an archive, except those under /usr.
struct Named;

impl Inputs for Named {
    fn source(&mut self, source: Option<(&str, Anchor)>) -> Result<Source, String> {
        Ok(match source.map_or("/usr/newest", |(text, _)| text) {
            path if path.starts_with("/usr") => Source::Installation { path: path.into() },
            text => Source::Archive {
                digest: Digest::of(text),
                origin: text.into(),
                commit: None,
                committed_at: None,
            },
        })
    }

    fn patches(&mut self, paths: &[(&str, Anchor)]) -> Result<Patches, (usize, String)> {
        let patch = |(path, _): &(&str, _)| Patch {
            name: path.to_string(),
            digest: Digest::of(path),
            part: None,
            diffs: Vec::new(),
        };
        Ok(Patches { applied: paths.iter().map(patch).collect(), ..Patches::default() })
    }

    fn sql_file(&mut self, path: &str) -> Result<String, String> {
        Ok(format!("SELECT '{path}';\r\n"))
    }
}

const STEP: &str = "[[step]]\nmeasure = 'm'\nsql = 'SELECT 1'\n";
const FULL: &str = r#"
[params]
tables = [100, 20_000]
catalog = ["clean", "bloated"]
[settings]
max_locks_per_transaction = "${max(64, tables / 50)}"
auto_explain.log_analyze = true
[build]
instrument = ["timer.patch"]
[[arm]]
name = "master"
source = "repo#master"
vars = { hint = "" }
[[arm]]
name = "tuned"
patches = ["a.patch"]
settings = { work_mem = "64MB" }
vars = { hint = "/*+ ${tables} */" }
[[setup]]
each = "CREATE TABLE t_${i}()"
count = "${tables}"
[[setup]]
when = { catalog = "bloated" }
file = "bloat.sql"
[[step]]
measure = "query"
sql = """
SELECT ${hint}
1"""
"#;

fn read(text: &str, overrides: &Overrides) -> Result<Plan, String> {
    plan("x.toml", text, overrides, &mut Named).map_err(|error| error.to_string())
}

fn pairs(items: &[(&str, &str)]) -> Vec<(String, String)> {
    items.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn arms(plan: &Plan) -> Vec<String> {
    let describe = |arm: &Arm| {
        let (Source::Archive { origin: source, .. } | Source::Installation { path: source }) =
            &arm.source;
        let patches: String = arm.patches.iter().map(|patch| format!(" +{}", patch.name)).collect();
        format!("{}={source}{patches}", arm.name)
    };
    plan.arms.iter().map(describe).collect()
}

#[test]
fn every_point_and_arm_is_spelled_out() {
    let plan = read(FULL, &Overrides::default()).unwrap();
    assert_eq!(
        arms(&plan),
        ["master=repo#master +timer.patch", "tuned=repo#master +a.patch +timer.patch"]
    );
    assert_eq!(plan.points.iter().map(|point| point.setup.len()).collect::<Vec<_>>(), [1, 2, 1, 2]);
    let point = &plan.points[3];
    assert_eq!(crate::describe_params(&point.params), "tables=20000, catalog=bloated");
    assert_eq!(point.setup[0].times, 20_000);
    assert_eq!(point.setup[0].sql()[0].render(9).unwrap(), "CREATE TABLE t_9()");
    assert_eq!(point.setup[1].sql()[0].render(1).unwrap(), "SELECT 'bloat.sql';\n");
    let tuned = &point.workloads[1];
    assert_eq!(tuned.steps[0].sql()[0].render(1).unwrap(), "SELECT /*+ 20000 */\n1");
    assert_eq!(tuned.settings["max_locks_per_transaction"].value, "400");
    assert_eq!(tuned.settings["auto_explain.log_analyze"].value, "true");
    assert!(
        tuned.settings.contains_key("work_mem")
            && !point.workloads[0].settings.contains_key("work_mem")
    );
    assert_eq!((point.sampling.pairs, point.sampling.margin), (Pairs::AtMost(48), 0.02));
}

#[test]
fn level_of_optimisation_stays_unless_another_is_given() {
    for (build, typed, own, expected) in [
        ("", Some("-march=native"), "-Os", ["-O2 -march=native", "-Os"]),
        ("build.cflags = '-g'", None, "", ["-O2 -g", "-O2"]),
        ("build.cflags = '-g -O3'", Some("-Wl,-O1"), "-flto", ["-O3 -Wl,-O1", "-O3 -flto"]),
        ("build.cflags = '-O3'", Some("-g -O0"), "-g", ["-g -O0", "-O0 -g"]),
    ] {
        let arms =
            format!("arm = [{{ name = 'a', source = 's' }}, {{ name = 'b', cflags = '{own}' }}]");
        let overrides = Overrides { cflags: typed.map(str::to_owned), ..Overrides::default() };
        let plan = read(&format!("{build}\n{arms}\n{STEP}"), &overrides).unwrap();
        assert_eq!([0, 1].map(|arm| &*plan.build_of(&plan.arms[arm]).cflags), expected);
    }
}

#[test]
fn crlf_and_a_bom_change_nothing() {
    let saved = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    assert_eq!(
        read(&saved, &Overrides::default()).unwrap().points,
        read(FULL, &Overrides::default()).unwrap().points
    );
    let saved = std::io::read_to_string(crate::decoded(saved.as_bytes())).unwrap();
    assert_eq!(read(&saved, &Overrides::default()), read(FULL, &Overrides::default()));
}

#[test]
fn options_add_and_replace_arms() {
    let with = |text: &str, overrides| arms(&read(text, &overrides).unwrap());
    let base = Overrides { base: Some("b".into()), ..Overrides::default() };
    let named = format!("{STEP}[[arm]]\nname = 'one'\nsource = 's'\npatches = 'own'\n");
    assert_eq!(with(STEP, Overrides::default()), ["installed=/usr/newest"]);
    assert_eq!(with(STEP, base.clone()), ["base=b"]);
    assert_eq!(
        with(&named, Overrides { patches: vec!["p".into()], ..base.clone() }),
        ["one=b +own", "patched=b +own +p"]
    );
    assert_eq!(with(&named, Overrides { arms: pairs(&[("x", "y")]), ..base }), ["base=b", "x=y"]);
}

#[test]
fn set_keeps_the_type_and_refuses_what_would_mislead() {
    let set = |name, values| {
        read(FULL, &Overrides { params: pairs(&[(name, values)]), ..Overrides::default() })
    };
    let plan = set("tables", "20k,1M").unwrap();
    let mut sizes: Vec<_> = plan.points.iter().map(|point| &point.params["tables"]).collect();
    sizes.dedup();
    assert_eq!(sizes, [&Value::Integer(20_000), &Value::Integer(1_000_000)]);
    for (name, values, message) in [
        ("tabels", "1", "did you mean `tables`"),
        ("tables", "many", "is not an integer"),
        ("tables", "1k,1000", "twice"),
        ("catalog", "bloted", "did you mean `bloated`"),
    ] {
        let error = set(name, values).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn value_wholly_in_single_quotes_is_read_as_in_postgresql_conf() {
    for (given, expected) in [
        ("'a,b'", "a,b"),
        ("''", ""),
        (r"'it''s \'\101\t\\'", "it's 'A\t\\"),
        ("'a', 'b'", "'a', 'b'"),
        ("\"$user\", public", "\"$user\", public"),
    ] {
        let overrides = Overrides { settings: pairs(&[("typed", given)]), ..Overrides::default() };
        let spec = format!("settings.written = {}\n{STEP}", toml::Value::from(given));
        let settings = &read(&spec, &overrides).unwrap().points[0].workloads[0].settings;
        assert_eq!([&settings["typed"].value, &settings["written"].value], [expected; 2]);
    }
}

#[test]
fn an_error_points_at_its_line() {
    let error = read(&FULL.replace("count =", "cuont ="), &Overrides::default()).unwrap_err();
    let expected = "x.toml:21:1: unknown key `cuont`; did you mean `count`?\n   21 | cuont = \"${tables}\"\n      | ^^^^^";
    assert_eq!(error, expected);
}

#[test]
fn mistakes_are_refused_by_name() {
    for (from, to, message) in [
        ("\"bloated\" }", "\"blaoted\" }", "did you mean `bloated`"),
        ("\"bloated\" }", "\"bloat\" }", "did you mean `bloated`"),
        ("{ catalog =", "{ catalgo =", "did you mean `catalog`"),
        ("t_${i}", "t_${hint}", "is a var"),
        ("vars = { hint = \"\" }", "", "not among the `vars` of arm master"),
        ("hint = \"\"", "hint = \"\", tables = 1", "both a param and a var"),
        ("SELECT ${hint}", "SELECT ${i}", "only in `each`"),
        ("SELECT ${hint}", "\\\\timing", "psql command"),
        ("repo#master", "repo#${tables}", "several values"),
        ("repo#master", "/usr/pg", "cannot take the patch"),
        ("\"tuned\"", "\"master\"", "two arms"),
        ("\"tuned\"", "\"../x\"", "not a valid name"),
        ("work_mem", "Port", "sets `port` itself"),
        ("measure = \"query\"", "", "nothing is measured"),
        ("measure = \"query\"", "measure = 'q'\nunit = 'ms'", "always in seconds"),
        ("measure = \"query\"", "measure = 'q'\nmetric = { notice = 'x' }", "exactly one group"),
        ("[build]", "[sampling]\nmax_pairs = 36\n[build]", "multiple of 8"),
        ("[build]", "[sampling]\nmargin = 0.5\n[build]", "percentage"),
        ("[build]", "[sampling]\npairs = 1001\n[build]", "from 1 to 1000"),
        ("[100, 20_000]", "[100, 'x']", "one type"),
        ("[100, 20_000]", &format!("{:?}", (1..=501).collect::<Vec<_>>()), "1002 points"),
        ("file = \"bloat.sql\"", "program = 'pgbench -i'", "is a list that starts"),
        ("file = \"bloat.sql\"", "program = ['/bin/sh']", "is a list that starts"),
        ("[build]", "[[step]]\nprogram = ['psql']\nexpect = 1\n[build]", "goes with SQL"),
        (
            "[build]",
            "[[step]]\nmeasure = 'p'\nprogram = ['psql']\nmetric = 'result'\n[build]",
            "only metric",
        ),
        ("[build]", "[[step]]\npgbench.builtin = 'selectonly'\n[build]", "`select-only`"),
        (
            "[build]",
            "[[step]]\npgbench = { clients = 2 }\n[build]",
            "one of: script, file, builtin",
        ),
        ("measure = \"query\"", "measure = 'q'\nexpect = {}", "is a value, `{ same"),
        ("[build]", "[fixture]\ninitdb = ['--waldir=/x']\n[build]", "initdb without --waldir"),
        ("[build]", "[fixture]\ninitdb = '-k --locale=C'\n[build]", "an item of its own"),
        ("[build]", "[needs]\ndisk = 5\n[build]", "not a size"),
        ("[build]", "[build]\nlayouts = 100", "from 0 to 99"),
        ("[params]", "[params", "x.toml:2:"),
        ("[params]", "```toml\n[params]", "Markdown fence"),
        ("name = \"master\"", "name =\u{a0}\"master\"", "no-break space"),
        ("\"master\"", "“master”", "curly quotes"),
    ] {
        assert!(FULL.contains(from), "{from}");
        let error = read(&FULL.replacen(from, to, 1), &Overrides::default()).unwrap_err();
        assert!(error.contains(message), "{to}: {error}");
    }
}

#[test]
fn layouts_are_on_for_built_arms_and_a_number_is_the_least_of_pairs() {
    let sampling = |top: &str, source: &str| {
        let arms = format!("arm = [{{ name = 'a', source = '{source}' }}]");
        let plan =
            plan("spec", &format!("{top}\n{arms}\n{STEP}"), &Overrides::default(), &mut Named);
        plan.map(|plan| {
            let sampling = &plan.points[0].sampling;
            (sampling.layouts.is_some(), sampling.all_looks()[0].pairs, sampling.pairs.most())
        })
    };
    for (top, source, expected) in [
        ("", "repo", (true, 8, 48)),
        ("", "/usr/pg", (false, 8, 48)),
        ("build.layouts = 0", "repo", (false, 8, 48)),
        ("build.layouts = 0", "/usr/pg", (false, 8, 48)),
        ("build.cflags = '-flto'", "repo", (false, 8, 48)),
        ("build = { cflags = '-flto', layouts = 1 }", "repo", (true, 8, 48)),
        ("build.layouts = 13", "repo", (true, 16, 48)),
        ("build.layouts = 60", "repo", (true, 60, 60)),
        ("build.layouts = 12\nsampling.pairs = 7", "repo", (true, 12, 12)),
    ] {
        assert_eq!(sampling(top, source).unwrap(), expected, "{top} {source}");
    }
    let error = sampling("build.layouts = 1", "/usr/pg").unwrap_err().to_string();
    assert!(error.contains("arm a is an installation"), "{error}");
}

#[test]
fn typed_build_option_reaches_an_arm_that_has_its_own() {
    let arms = "[[arm]]\nname = 'a'\nsource = 'pg'\n[[arm]]\nname = 'b'\ncflags = '-O3'\nconfigure = ['--with-lz4']\n";
    let typed = Overrides {
        configure: vec!["--with-llvm".into()],
        cflags: Some("-O1".into()),
        ..Overrides::default()
    };
    let plan = read(&format!("{arms}{STEP}"), &typed).unwrap();
    assert_eq!(plan.warnings[0].message, "Arm b keeps its own cflags, despite --cflags.");
    for plan in [read(&plan.clone().into_spec(), &Overrides::default()).unwrap(), plan] {
        let options = [0, 1].map(|arm| plan.build_of(&plan.arms[arm]).configure.join(" "));
        assert_eq!(options, ["--with-llvm", "--with-lz4 --with-llvm"]);
    }
}

#[test]
fn each_patch_counts_the_rows_that_it_adds() {
    let patches = vec!["1.patch".into(), "2.patch".into()];
    let plan = read(STEP, &Overrides { base: Some("pg".into()), patches, ..Overrides::default() })
        .unwrap();
    let split = plan.split_series().unwrap();
    assert_eq!([plan, split].map(|it| it.points[0].sampling.rows), [Some(1), Some(4)]);
}
