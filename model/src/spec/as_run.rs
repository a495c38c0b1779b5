//! A spec with the command line's changes written into it, so that it repeats its job.

use super::draft::{ArmDraft, Located};
use super::quick::literal;
use super::{Overrides, Repeat};
use crate::plan::{Arm, Plan, RUN_IT_WITH, Source};
use indexmap::IndexSet;
use toml::{Table, Value};

/// `None` if the command line has changed nothing.
pub(super) fn spec(
    text: &str,
    plan: &Plan,
    drafts: &[ArmDraft],
    typed: &Overrides,
) -> Option<String> {
    let original: Table = text.parse().ok()?;
    let mut spec = original.clone();
    for (name, _) in &typed.params {
        let values =
            IndexSet::<_>::from_iter(plan.points.iter().map(|it| it.params[name].to_string()));
        let value = |text: &String| match &plan.points[0].params[name] {
            crate::Value::Text(_) => Some(literal(text)),
            _ => text.parse().ok(),
        };
        set(&mut spec, "params", name, Value::Array(values.iter().filter_map(value).collect()));
    }
    typed
        .settings
        .iter()
        .for_each(|(name, value)| set(&mut spec, "settings", name, value.clone().into()));
    let seconds =
        |time: std::time::Duration| Value::from(format!("{}ms", time.as_secs_f64() * 1e3));
    let instrument = spec.get("build").and_then(|it| it.get("instrument")).cloned();
    let mut instrument =
        instrument.map(|it| it.as_array().cloned().unwrap_or(vec![it])).unwrap_or_default();
    instrument.extend(typed.instrument.iter().map(|path| literal(path)));
    let configure = Vec::from_iter(plan.build.configure.iter().map(|option| literal(option)));
    if let Some(Value::Table(sampling)) = spec.get_mut("sampling") {
        sampling.retain(|key, _| match key {
            "pairs" => typed.time.is_none(),
            "max_pairs" | "time" => typed.pairs.is_none(),
            _ => true,
        });
    }
    for (section, key, value) in [
        ("build", "cflags", typed.cflags.as_ref().map(|_| literal(&plan.build.cflags))),
        ("build", "configure", typed.configure.first().map(|_| configure.into())),
        ("build", "instrument", typed.instrument.first().map(|_| instrument.into())),
        ("build", "system", typed.meson.then(|| "meson".into())),
        ("fixture", "locale", typed.locale.as_deref().map(literal)),
        ("fixture", "analyze", typed.skips_upkeep.then(|| false.into())),
        ("network", "delay", typed.delay.map(seconds)),
        ("sampling", "pairs", typed.pairs.map(|pairs| (pairs as i64).into())),
        ("sampling", "time", typed.time.map(seconds)),
        ("sampling", "method", typed.method.as_deref().map(literal)),
    ] {
        value.into_iter().for_each(|value| set(&mut spec, section, key, value));
    }
    let is_typed = |it: &ArmDraft| {
        let gets_options = !typed.configure.is_empty() && it.table.get("configure").is_some();
        it.span.is_none() || typed.base.is_some() || gets_options
    };
    if drafts.iter().any(is_typed) {
        let arms = arms(&original, plan, drafts, typed);
        spec.insert("arm".into(), arms.into());
    }
    let remarks = remarks(typed);
    (spec != original || !remarks.is_empty()).then(|| format!("{remarks}{spec}"))
}

/// Settings are known by their names in any case.
fn set(spec: &mut Table, section: &str, key: &str, value: Value) {
    if let Value::Table(section) = spec.entry(section).or_insert(Table::new().into()) {
        let known = section.keys().find(|it| it.eq_ignore_ascii_case(key)).cloned();
        section.insert(known.unwrap_or(key.to_owned()), value);
    }
}

fn arms(original: &Table, plan: &Plan, drafts: &[ArmDraft], typed: &Overrides) -> Vec<Table> {
    let written = original.get("arm").and_then(Value::as_array).filter(|_| typed.arms.is_empty());
    let written = Vec::from_iter(written.into_iter().flatten().filter_map(Value::as_table));
    // The command line replaces at most the first, and each arm that it adds is a copy of that.
    let mut kept =
        written.iter().skip(written.len() - drafts.iter().filter(|it| it.span.is_some()).count());
    let table = |(draft, arm): (&ArmDraft, &Arm)| {
        let model = if draft.span.is_some() { kept.next() } else { written.first() };
        let mut table = model.map(|it| (*it).clone()).unwrap_or_default();
        table.insert("name".into(), draft.name.clone().into());
        table.extend(draft.source.iter().map(|it| ("source".to_owned(), source(it, &arm.source))));
        for (key, paths) in [("patches", &draft.patches), ("extensions", &draft.extensions)] {
            let all = Vec::from_iter(paths.iter().map(|it| literal(&it.text)));
            table.extend((!all.is_empty()).then(|| (key.to_owned(), all.into())));
        }
        if let (Some(own), Some(build)) = (table.get_mut("configure"), &arm.build) {
            *own = Vec::from_iter(build.configure.iter().map(|option| literal(option))).into();
        }
        draft
            .varied
            .iter()
            .for_each(|(name, value)| set(&mut table, "settings", name, value.clone().into()));
        table
    };
    drafts.iter().zip(&plan.arms).filter(|(draft, _)| !draft.is_control).map(table).collect()
}

/// A branch may have moved since.
fn source(Located { text, .. }: &Located, pinned: &Source) -> Value {
    literal(&match (pinned, text.rsplit_once('#')) {
        (Source::Archive { commit: Some(commit), .. }, Some((place, _))) => {
            format!("{place}#{commit}")
        }
        (Source::Archive { commit: Some(commit), origin, .. }, None) if origin.contains('#') => {
            format!(".#{commit}")
        }
        _ => text.clone(),
    })
}

/// Of what a spec cannot hold.
fn remarks(typed: &Overrides) -> String {
    let repeat = typed.repeat.map(|repeat| match repeat {
        Repeat::Times(count) => format!("--repeat {count}"),
        Repeat::Auto => "--repeat auto".into(),
    });
    let flags = [(typed.control, "--control"), (typed.answers_may_differ, "--answers-may-differ")];
    let flags =
        flags.into_iter().filter(|(is_given, _)| *is_given).map(|(_, flag)| flag.to_owned());
    let counters = typed.counters.iter().map(|name| format!("--counter {name}"));
    let options = Vec::from_iter(flags.chain(repeat).chain(counters)).join(" ");
    let lines = [
        (!options.is_empty()).then(|| format!("{RUN_IT_WITH} {options}\n")),
        typed.is_quick.then(|| {
            "# A job without a spec also loads its tables into the buffers, and warms short statements.\n".into()
        }),
    ];
    lines.into_iter().flatten().collect()
}
