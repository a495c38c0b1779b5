//! A finished point in a few lines, for whoever watches a long job.

use crate::context::PointContext;
use pgduel_model::event::{Choice, Round};
use pgduel_model::stats::{Series, Summary, median, summaries};

pub(super) fn of(context: &PointContext, choices: &[Choice], rounds: &[Round]) -> String {
    let mut lines = vec![format!("{} is done", context.label)];
    let all = Series::all(context.point, choices, rounds);
    for (index, arm) in context.arms.iter().enumerate().skip(1) {
        for Summary { suite, comparison, .. } in summaries(&all, [0, index]) {
            lines.extend(
                comparison
                    .change
                    .map(|it| format!("  {suite}, {}: {it}, {}", arm.name, comparison.verdict)),
            );
        }
    }
    for series in all.iter().filter(|it| it.measure.member.is_none()) {
        let measure = series.measure;
        if let ([_], Some(value)) = (context.arms, median(&series.main.by_arm[0])) {
            lines.push(format!("  {}: {value:.3e} {}", measure.name, measure.unit));
        }
        for (index, arm) in context.arms.iter().enumerate().skip(1) {
            let judgement = series.judge([0, index]);
            let standing = judgement.standing();
            let difference =
                standing.difference.map(|it| format!("{:+.3e} {}", it.value, measure.unit));
            let change =
                standing.change.map(|it| it.to_string()).or(difference).unwrap_or_default();
            let verdict = standing.verdict;
            lines.push(format!("  {}, {}: {change}, {verdict}", measure.name, arm.name));
        }
    }
    lines.join("\n")
}
