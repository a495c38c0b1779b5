//! vacuum-scan's rows of pg_class that stand in for tables.

use crate::support::*;

#[test]
fn placeholders_fill_pg_class_as_tables_do_and_every_format_says_what_they_are() {
    let sandbox = Sandbox::new();
    // pg_class's own size will not do: connections that fill it at once leave some pages empty, by chance.
    let rows = "SELECT sum(pg_column_size(c.*)) FROM pg_class c WHERE relname ~ '^t_[0-9]'";
    let spec = sandbox.pgduel("show vacuum-scan").stdout + &step(rows, "metric = 'result'");
    let run = |base: &str, kinds: &str| {
        let options = format!("--base {base} --set tables=1234 --set kind={kinds} --pairs 1");
        sandbox.run(&spec, &options).exits(0).json()
    };
    let report = run(&installation(), "table,placeholder");
    let [tables, placeholders] = [0, 1].map(|point| &report["points"][point]);
    let fact = |point: &serde_json::Value, key| point["fixtures"][0][key].as_f64().unwrap();
    assert_eq!(fact(tables, "live_rows"), fact(placeholders, "live_rows"));
    let bytes = medians_of(&report, "m");
    assert!(bytes[0] > 1234.0 * 100.0 && bytes[0] == bytes[1], "{bytes:?}");
    assert!(tables["placeholders"].is_null() && placeholders["placeholders"] == true);
    for format in ["text", "markdown", "html", "json", "csv"] {
        let shown = sandbox.pgduel(&format!("report 1 --format {format}")).exits(0).stdout;
        assert!(shown.contains("not tables"), "{format}: {shown}");
    }
    let csv = sandbox.pgduel("report 1 --format csv").stdout;
    let notes: Vec<_> = csv.lines().skip(1).map(|row| row.contains("not tables")).collect();
    assert_eq!(notes, [false, false, true, true]);

    for base in installations().iter().skip(1) {
        assert!(fact(&run(base, "placeholder")["points"][0], "live_rows") > 1234.0, "{base}");
    }
}
