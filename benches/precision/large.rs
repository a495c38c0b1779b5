//! The methods for catalogs that strain the memory, each tried at a size where lockstep shows the truth.

use crate::parts::{BLOATED, count, example, runs};
use crate::support::{numbers, step};
use crate::{Lab, as_asked, describe, number, rows, verdict};
use pgduel_model::stats::median;
use serde_json::Value;

pub(crate) fn agree(what: &str, [one, other]: [&Value; 2]) {
    println!("  {what}\n    {}\n    {}", describe(one), describe(other));
    let apart = 100.0 * (number(one, "change") - number(other, "change")).abs();
    verdict(
        format!("{apart:.1} points apart"),
        crate::overlap([one, other]),
        "the intervals overlap",
    );
}

fn baseline_time(row: &Value) -> f64 {
    median(&numbers(&row["baseline_samples"])).unwrap()
}

/// pg_class has two files, and the turns are as long as at full size.
pub(crate) fn scarce_memory(lab: &Lab) {
    let run = |slice: &str, options: &str| {
        let spec = lab
            .sandbox
            .pgduel("show grant-revoke")
            .stdout
            .replace("[sampling]", &format!("[sampling]\n{slice}"));
        let size = "--set tables=50k --set cycles=50 --setting shared_buffers=128MB";
        lab.run_text(
            &spec,
            &format!("{BLOATED} {size} --patch {} {options}", example("one-scan-grant")),
        )
    };
    let apart = run("slice = '64ms'", "--pairs 6");
    let linked = run("slice = '64ms'", "--pairs 6 --memory 2500MB");
    let paced = run("", "--pairs 8 --memory 1GB");
    lab.log(&linked)
        .iter()
        .filter(|line| line.contains("the arms"))
        .for_each(|line| println!("  {line}"));
    for ((apart, linked), paced) in rows(&apart).iter().zip(rows(&linked)).zip(rows(&paced)) {
        assert_eq!([&linked["method"], &paced["method"]], ["lockstep", "pacer"]);
        agree(&format!("{}, apart and then linked", apart["measure"]), [apart, linked]);
        agree("apart, and then by the pacer", [apart, paced]);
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
        "--set tables=200k,1M --set kind=table,placeholder --patch {} --instrument {} --pairs 6",
        example("direct-heap-scan"),
        example("scan-timer")
    );
    // With fewer repeats.
    let spec = lab.sandbox.pgduel("show vacuum-scan").stdout.replace("min(40,", "min(6,");
    for [vacuum, scan, placeholder_vacuum, placeholder_scan] in
        rows(&lab.run_text(&spec, &options)).as_chunks().0
    {
        for both in [[vacuum, placeholder_vacuum], [scan, placeholder_scan]] {
            let (measure, tables) = (&both[0]["measure"], &both[0]["params"]["tables"]);
            agree(
                &format!("{measure} among {tables} tables, then placeholders"),
                both.map(as_asked),
            );
            println!("    the baseline took {:.4?} {}", both.map(baseline_time), both[0]["unit"]);
        }
    }
}
