//! An arm that answers otherwise gets no verdict. Chance, the clock and the order of rows are no other answer.

use crate::support::*;

const TABLE: &str = "[[setup]]\nsql = '''CREATE TABLE t AS SELECT n, ARRAY[1, n] a, 1 / n::float f FROM generate_series(20000, 1, -1) n;
    CREATE INDEX ON t USING gin (a); CREATE INDEX ON t (n)'''\n";

fn suite(queries: &[&str]) -> String {
    let all: String =
        queries.iter().zip('a'..).map(|(sql, name)| format!("{name} = \"{sql}\"\n")).collect();
    format!("[[step]]\nmeasure = 'm'\n[step.queries]\n{all}")
}

#[test]
fn wrong_answer_is_shown_and_neither_wins_nor_passes_the_gate() {
    let sandbox = Sandbox::new();
    let queries = [
        "SELECT count(*) FROM t WHERE a @> '{1}'",
        "SELECT n FROM t WHERE a @> '{1}'",
        "DELETE FROM t WHERE a @> '{1}'",
        "SELECT 1",
    ];
    let spec = format!("settings.enable_seqscan = 'off'\n{TABLE}{}", suite(&queries));
    let options =
        format!("--base {} --vary gin_fuzzy_search_limit=0,100 --method alternate", installation());
    let report =
        sandbox.run(&spec, &format!("{options} --pairs 7 --fail-if-worse 1000000")).exits(4).json();
    assert_eq!(withheld(&report)[..3], ["answers-differ"; 3]);
    assert_ne!(withheld(&report)[3], "answers-differ");
    assert_eq!(report["summaries"][0]["verdict"], "withheld");
    assert_eq!(numbers(&report["comparisons"][0]["arm_samples"]).len(), 7);
    let text = sandbox
        .pgduel("report 1 --format markdown")
        .exits(0)
        .prints("has the row")
        .prints("20000")
        .stdout;
    assert!(text.contains("is left without a verdict in"), "{text}");
    assert_eq!(
        withheld(&sandbox.json("report 1 --baseline gin_fuzzy_search_limit-100"))[0],
        "answers-differ"
    );

    let single = format!("settings.enable_seqscan = 'off'\n{TABLE}{}", step(queries[0], ""));
    for (more, option, code) in [
        ("", "", "answers-differ"),
        ("", "--answers-may-differ", ""),
        ("expect.same = false", "", ""),
    ] {
        let report = sandbox
            .run(&format!("{single}{more}"), &format!("{options} --pairs 1 {option}"))
            .exits(0)
            .json();
        assert_eq!(withheld(&report), [code], "{more} {option}");
    }
}

#[test]
fn chance_the_clock_and_the_order_of_rows_withhold_nothing() {
    let queries = [
        "SELECT now(), n FROM t WHERE n < 9",
        "SELECT random() < 0.5",
        "SELECT n FROM t WHERE random() < 0.5",
        "SELECT gen_random_uuid()",
        "SELECT n, f FROM t WHERE n < 500",
        "SELECT sum(f), sum(f::real), sum(f)::numeric, array_agg(n), string_agg(n::text, ',') FROM t WHERE n > 0",
        "SELECT n FROM t WHERE n > 0 LIMIT 3",
        "SELECT max(at) FROM made",
        "SELECT ${x}",
    ];
    // One arm reads the table in its own order, and the other in that of the index.
    let settings = "[settings]\nenable_seqscan = '${2 - x}'\nenable_indexscan = '${x - 1}'\nenable_bitmapscan = 'off'\n";
    let clock =
        "[[setup]]\nsql = 'CREATE TABLE made AS SELECT now() AS at'\n[fixture]\nshare = 'never'\n";
    let run = |spec: String| {
        Sandbox::new().run(&two_arms(&spec), "--pairs 1 --method alternate").exits(0).json()
    };
    let report = run(format!("{settings}{TABLE}{}", suite(&queries[..7])));
    assert!(
        withheld(&report) == [""; 7] && report["comparisons"][5]["plan_differs"] == true,
        "{report}"
    );
    assert_eq!(withheld(&run(format!("{clock}{}", suite(&queries[7..])))), ["", ""]);
}

#[test]
fn ties_withhold_nothing_and_a_clock_in_another_column_excuses_nothing() {
    let run = |spec: String| {
        let report = Sandbox::new().run(&two_arms(&spec), "--pairs 1 --method alternate");
        withheld(&report.exits(0).json()).join(",")
    };
    let ties = step("SELECT n, count(*) FROM t GROUP BY n ORDER BY 2 DESC LIMIT 3", "");
    let settings = "[settings]\nenable_hashagg = '${x - 1}'\nenable_indexscan = '${2 - x}'\n";
    assert_eq!(run(format!("{settings}{TABLE}{ties}")), "");

    let fuzzy = "[settings]\nenable_seqscan = 'off'\ngin_fuzzy_search_limit = '${100 * x - 100}'\n[fixture]\nshare = 'never'\n";
    let clock = "[[setup]]\nsql = 'ALTER TABLE t ADD at timestamptz DEFAULT now()'\n";
    let count = step("SELECT count(*) FROM t WHERE a @> '{1}'", "");
    assert_eq!(run(format!("{fuzzy}{TABLE}{clock}{count}")), "answers-differ");
}
