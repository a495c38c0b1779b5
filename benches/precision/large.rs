//! The methods for catalogs that strain the memory, each tried at a size where lockstep shows the truth.

use crate::parts::{BLOATED, count, example, runs};
use crate::support::{numbers, step};
use crate::{Lab, as_asked, describe, number, rows, verdict};
use pgduel_model::stats::median;
use serde_json::Value;

fn agree(what: &str, [one, other]: [&Value; 2]) {
    let overlap =
        number(one, "low") <= number(other, "high") && number(other, "low") <= number(one, "high");
    println!("  {what}\n    {}\n    {}", describe(one), describe(other));
    let apart = 100.0 * (number(one, "change") - number(other, "change")).abs();
    verdict(format!("{apart:.1} points apart"), overlap, "the intervals overlap");
}

fn baseline_time(row: &Value) -> f64 {
    median(&numbers(&row["baseline_samples"])).unwrap()
}

/// Both arms scan 400 MB through the system's cache, and one does more with each row.
pub(crate) fn links(lab: &Lab) {
    let table = "[settings]\nmax_parallel_workers_per_gather = 0\nio_method = 'sync'\n[[setup]]\n\
                 sql = 'CREATE TABLE t WITH (fillfactor = 10) AS SELECT n FROM generate_series(1, 1100000) n'\n";
    let spec = runs(
        1,
        &format!("{table}{}", step("SELECT count(*) FROM t WHERE ${x} = 0 OR n > 0", "repeat = 2")),
    );
    let [apart, linked] =
        ["", "--memory 700MB"].map(|memory| lab.run_text(&spec, &format!("--pairs 12 {memory}")));
    assert!(lab.log(&linked).iter().any(|line| line.contains("files in common")));
    let both = [&apart, &linked].map(|report| as_asked(&rows(report)[0]));
    agree("apart, then linked", both);
    println!("  the baseline took {:.0?} ms", both.map(|row| 1e3 * baseline_time(row)));
}

pub(crate) fn pacer(lab: &Lab) {
    let options = format!(
        "{BLOATED} --set tables=50k --setting shared_buffers=128MB --patch {}",
        example("one-scan-grant")
    );
    let [lockstep, paced] = ["--pairs 6", "--pairs 12 --memory 500MB"]
        .map(|rest| lab.run("grant-revoke", &format!("{options} {rest}")));
    for (lockstep, paced) in rows(&lockstep).iter().zip(rows(&paced)) {
        assert_eq!(paced["method"], "pacer");
        agree(paced["measure"].as_str().unwrap(), [as_asked(lockstep), paced]);
        println!("    {}", describe(&paced["plain"]));
    }
}

pub(crate) fn paced_loop(lab: &Lab) {
    let sql = "DO $$DECLARE s int = 0; BEGIN FOR n IN 1..${4_000_000 + x * 200_000} LOOP s := s # n; END LOOP; END$$";
    let report = lab.run_text(&runs(10, &step(sql, "")), "--pairs 12 --method pacer");
    rows(&report)
        .iter()
        .for_each(|row| println!("  {}; {}", describe(row), describe(&row["plain"])));
    let worse = count(&report, |row| row["verdict"] == "worse");
    verdict(format!("5% more work is worse in {worse} of 10 runs"), worse >= 9, "at least 9");
}

pub(crate) fn placeholders(lab: &Lab) {
    let options = format!(
        "--set tables=200k,1M --set kind=table,placeholder --patch {} --pairs 6",
        example("direct-heap-scan")
    );
    // With fewer repeats.
    let spec = lab.sandbox.pgduel("show vacuum-scan").stdout.replace("min(40,", "min(10,");
    for [tables, placeholders] in rows(&lab.run_text(&spec, &options)).as_chunks().0 {
        agree(
            &format!("{} tables, then placeholders", tables["params"]["tables"]),
            [tables, placeholders].map(as_asked),
        );
        let times = [tables, placeholders].map(|row| 1e3 * baseline_time(row));
        println!("    the baseline took {times:.1?} ms");
    }
}
