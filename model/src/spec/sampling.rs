//! `[sampling]`, `--pairs`, `--time` and `--method`.

use super::node::{Names, Node, Table, choose};
use super::{Overrides, SpecError};
use crate::limits;
use crate::plan::{Look, Method, Pairs, Sampling};

const KEYS: [&str; 8] =
    ["margin", "pairs", "max_pairs", "time", "method", "seed", "timeout", "slice"];
const LONGEST_TIMEOUT_SECONDS: f64 = 30.0 * 86_400.0;

pub(super) fn seed(root: &Table, constants: &Names) -> Result<Option<u64>, SpecError> {
    let table = root.table("sampling", &KEYS)?;
    table.read("seed", |node| Ok(node.integer(0..=i64::MAX, constants)? as u64))
}

pub(super) fn read(
    root: &Table,
    overrides: &Overrides,
    names: &Names,
    layouts: Option<usize>,
) -> Result<Sampling, SpecError> {
    let table = root.table("sampling", &KEYS)?;
    let mut method = table.read("method", |node| node.choice(&Method::CHOICES, names))?.flatten();
    if let Some(word) = &overrides.method {
        method = choose("method", word, &Method::CHOICES).map_err(SpecError::new)?;
    }
    // Each pair has layouts of its own.
    let least = layouts.unwrap_or(1);
    let pairs = match pairs(&table, overrides, names)? {
        pairs if pairs.most() < least => Pairs::Exactly(least),
        pairs => pairs,
    };
    let time = table.read("time", |node| match table.get("pairs") {
        Some(_) => Err(node.error("give `pairs` or `time`, not both")),
        None => timeout(node, names),
    })?;
    let time = overrides.time.map(|it| it.as_secs_f64()).or(time);
    Ok(Sampling {
        pairs,
        time_seconds: time.filter(|_| overrides.pairs.is_none()),
        looks: Look::planned(pairs).into_iter().filter(|look| look.pairs >= least).collect(),
        slice_seconds: table
            .read("slice", |node| node.seconds(limits::SLICE_SECONDS, "from 1ms to 1s", names))?,
        layouts: (least > 0).then_some(least),
        margin: table.read("margin", |node| margin(node, names))?.unwrap_or(0.02),
        timeout_seconds: table.read("timeout", |node| timeout(node, names))?.unwrap_or(600.0),
        method,
        gate: None,
        rows: None,
    })
}

pub(super) fn timeout(node: Node, names: &Names) -> Result<f64, SpecError> {
    node.seconds(0.001..=LONGEST_TIMEOUT_SECONDS, "of up to 30 days, such as \"10m\"", names)
}

fn pairs(table: &Table, overrides: &Overrides, names: &Names) -> Result<Pairs, SpecError> {
    let limit = limits::PAIRS as i64;
    let exactly = table.read("pairs", |node| node.integer(1..=limit, names))?;
    let at_most = table.read("max_pairs", |node| match node.integer(32..=limit, names)? {
        _ if exactly.is_some() => Err(node.error("give `pairs` or `max_pairs`, not both")),
        most if most % 8 == 0 => Ok(most),
        most => Err(node.error(format!("`max_pairs` must be a multiple of 8, but is {most}"))),
    })?;
    let exactly = exactly.filter(|_| overrides.time.is_none());
    match overrides.pairs.or(exactly.map(|pairs| pairs as usize)) {
        Some(pairs) if (1..=limits::PAIRS).contains(&pairs) => Ok(Pairs::Exactly(pairs)),
        Some(pairs) => {
            Err(SpecError::new(format!("--pairs must be from 1 to {limit}, but is {pairs}")))
        }
        None => Ok(Pairs::AtMost(at_most.unwrap_or(48) as usize)),
    }
}

fn margin(node: Node, names: &Names) -> Result<f64, SpecError> {
    // The sign is required: a bare 0.5 could mean 0.5% or 50%.
    let text = node.scalar(names)?.to_string();
    let percent =
        text.trim().strip_suffix('%').and_then(|digits| digits.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..100.0).contains(percent));
    Ok(percent
        .ok_or_else(|| node.error("`margin` must be a percentage under 100, such as \"2%\""))?
        / 100.0)
}
