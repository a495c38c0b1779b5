//! Arms whose working sets differ, so that in short turns they evict each other from the CPU's caches.

use crate::parts::runs;
use crate::{Lab, as_asked, describe, deviation, rows, support::step, verdict};
use pgduel_model::stats::median;

/// Both hash tables are near the size of the cache.
pub(crate) const NEAR: &str = "SELECT count(*) FROM generate_series(1, ${1_000_000 + x * 500_000}) a \
     JOIN generate_series(1, ${60_000 - x * 45_000}) b ON a % ${60_000 - x * 45_000} = b";
/// One is far larger than the other.
pub(crate) const APART: &str = "SELECT count(*) FROM generate_series(1, ${1_100_000 - x * 850_000}) a \
     LEFT JOIN generate_series(1, ${50_000 + x * 650_000}) b ON a % ${50_000 + x * 650_000} = b";

fn join(sql: &str) -> String {
    let measured = step(sql, "expect = { same = false }");
    format!("[settings]\nwork_mem = '1GB'\nenable_mergejoin = 'off'\n{measured}")
}

/// Twenty default jobs, or as many as PGDUEL_BENCH_RUNS says, beside a long one of plain pairs.
pub(crate) fn trap(lab: &Lab, sql: &str) {
    let count = std::env::var("PGDUEL_BENCH_RUNS").map_or(20, |it| it.parse().unwrap());
    let run = |options| rows(&lab.run_text(&runs(1, &join(sql)), options))[0].clone();
    let truth = run("--method alternate --pairs 120");
    println!("  {}", describe(&truth));
    let (mut agreeing, mut noises) = (0, Vec::new());
    for row in (0..count).map(|_| run("")) {
        let in_turns = as_asked(&row);
        println!("  {}; as first taken, {}", describe(&row), describe(in_turns));
        agreeing += usize::from(crate::overlap([&row, &truth]));
        noises.push(deviation(&row) / deviation(&truth));
    }
    verdict(
        format!("{agreeing} of {count} intervals overlap alternate's"),
        20 * agreeing >= 19 * count,
        "19 in 20",
    );
    // With as many pairs, intervals are as wide as the SDs are large.
    let noise = median(&noises).unwrap();
    verdict(format!("the median SD is {noise:.2} of alternate's"), noise <= 1.0, "at most 1");
}

/// Bias and noise by the length of a slice.
pub(crate) fn slices(lab: &Lab) {
    let spec = runs(
        1,
        &format!("slice = [2, 8, 32, 64]\n[sampling]\nslice = '${{slice}}ms'\n{}", join(NEAR)),
    );
    rows(&lab.run_text(&spec, "--method lockstep --pairs 12")).iter().for_each(|row| {
        let baseline = median(&crate::numbers(&as_asked(row)["baseline_samples"])).unwrap();
        println!("  {}; the baseline took {:.0} ms", describe(as_asked(row)), baseline * 1e3);
    });
}
