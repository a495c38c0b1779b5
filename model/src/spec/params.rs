//! `[params]`, `--set`, and the `when` conditions that refer to them.

use super::node::{Names, Node, Table};
use super::{Overrides, Result, SpecError};
use crate::{Params, Value, did_you_mean, limits, suggest::near_miss};
use indexmap::IndexMap;
use std::mem::discriminant;

/// The values of each param.
pub(super) struct Grid {
    declared: IndexMap<String, Vec<Value>>,
    chosen: IndexMap<String, Vec<Value>>,
}

impl Grid {
    pub(super) fn read(root: &Table, overrides: &Overrides, text: &str) -> Result<Self> {
        let mut declared = IndexMap::new();
        for node in root.entries("params")? {
            check_variable_name(node)?;
            let values = node.items().into_iter().map(|item| item.scalar(&Names::default()));
            let values = values.collect::<Result<Vec<_>, _>>()?;
            declared
                .insert(node.key.to_owned(), checked(node.key, values).map_err(|e| node.error(e))?);
        }
        for (name, list) in &overrides.params {
            if overrides.settings.iter().any(|(_, value)| value.contains(&format!("${{{name}}}"))) {
                let first = list.split(',').next().unwrap_or_default();
                declared.entry(name.clone()).or_insert_with(|| vec![Value::Text(first.to_owned())]);
            }
        }
        let mut grid = Self { chosen: declared.clone(), declared };
        let mut set = IndexMap::<&str, Vec<&str>>::new();
        for (name, list) in &overrides.params {
            set.entry(name).or_default().extend(list.split(','));
        }
        for (name, texts) in set {
            let values = grid.parse_set(name, &texts, root, text);
            let values =
                values.map_err(|cause| SpecError::new(format!("--set {name}: {cause}")))?;
            grid.chosen.insert(name.to_owned(), values);
        }
        let points =
            grid.chosen.values().fold(1_usize, |count, values| count.saturating_mul(values.len()));
        if points > limits::POINTS {
            return Err(SpecError::new(format!(
                "the params make {points} points; the limit is {}",
                limits::POINTS
            )));
        }
        // Each point holds its values.
        let mean_bytes = |(name, values): (&String, &Vec<Value>)| {
            name.len() + values.iter().map(|it| it.to_string().len()).sum::<usize>() / values.len()
        };
        if (points * grid.chosen.iter().map(mean_bytes).sum::<usize>()) as u64 > limits::PLAN_BYTES
        {
            return Err(SpecError::new(limits::plan_too_large()));
        }
        Ok(grid)
    }

    fn parse_set(
        &self,
        name: &str,
        texts: &[&str],
        root: &Table,
        spec: &str,
    ) -> Result<Vec<Value>, String> {
        let hint = if name.contains('_') {
            "\nFor a setting of the server, use --setting or --vary."
        } else {
            ""
        };
        let unknown = || {
            format!("the spec has no such param{}{hint}", did_you_mean(name, self.declared.keys()))
        };
        let declared = self.declared.get(name).ok_or_else(unknown)?;
        let parse = |text: &&str| {
            declared[0].parse_like(text).map_err(|wanted| format!("`{text}` is not {wanted}"))
        };
        let values = texts.iter().map(parse).collect::<Result<Vec<_>, _>>()?;

        // A word that only `when` reads would quietly skip every stage that tests it.
        let tested = tested_words(root, name);
        if matches!(declared[0], Value::Text(_))
            && !tested.is_empty()
            && !spec.contains(&format!("${{{name}}}"))
        {
            let known: indexmap::IndexSet<_> =
                declared.iter().map(Value::to_string).chain(tested).collect();
            if let Some(text) = texts.iter().find(|text| !known.contains(**text)) {
                return Err(format!(
                    "the spec has no use for `{text}`{}",
                    did_you_mean(text, &known)
                ));
            }
        }
        checked(name, values)
    }

    /// Every combination, with the last param changing fastest.
    pub(super) fn points(&self) -> Vec<Params> {
        self.chosen.iter().fold(vec![Params::new()], |points, (name, values)| {
            let extend = |point: &Params, value: &Value| {
                let mut point = point.clone();
                point.insert(name.clone(), value.clone());
                point
            };
            points
                .iter()
                .flat_map(|point| values.iter().map(|value| extend(point, value)))
                .collect()
        })
    }

    /// The names for text that is the same at every point, such as a source.
    pub(super) fn constants(&self) -> Names {
        let mut names = Names::default();
        for (name, values) in &self.chosen {
            match &values[..] {
                [value] => drop(names.values.insert(name.clone(), value.clone())),
                _ => names.barred.push((
                    name.clone(),
                    "has several values, but this key has one for the whole job".into(),
                )),
            }
        }
        names
    }

    /// Whether a stage's or a step's `when` holds at a point.
    pub(super) fn applies(&self, section: &Table, names: &Names) -> Result<bool> {
        let mut holds = true;
        for node in section.entries("when")? {
            let Some(declared) = self.declared.get(node.key) else {
                let hint = did_you_mean(node.key, self.declared.keys());
                return Err(node.key_error(format!("unknown param `{}`{hint}", node.key)));
            };
            let mut any = false;
            for item in node.items() {
                let value = item.scalar(names)?;
                let wanted = declared[0].parse_like(&value.to_string());
                let wanted =
                    wanted.map_err(|kind| item.error(format!("`{}` is {kind}", node.key)))?;
                if let Some(meant) = misspelled(&wanted, declared)
                    .filter(|_| !self.chosen[node.key].contains(&wanted))
                {
                    return Err(item.error(format!(
                        "`{}` is never `{wanted}`; did you mean `{meant}`?",
                        node.key
                    )));
                }
                any |= names.values[node.key] == wanted;
            }
            holds &= any;
        }
        Ok(holds)
    }
}

/// A `when` may name a value that only `--set` gives, so only a near miss counts as a typo.
fn misspelled(value: &Value, declared: &[Value]) -> Option<String> {
    let Value::Text(word) = value else { return None };
    let words: Vec<_> = declared.iter().map(Value::to_string).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let meant = near_miss(word, &words).filter(|_| !declared.contains(value))?;
    let is_variant = word.contains(|c: char| c.is_ascii_digit())
        || word.ends_with(meant)
        || meant.ends_with(word);
    (word.len() >= 4
        && !is_variant
        && (strsim::osa_distance(word, meant) == 1 || meant.starts_with(word)))
    .then(|| meant.to_owned())
}

fn tested_words(root: &Table, name: &str) -> Vec<String> {
    let sections = ["setup", "step"].into_iter().flat_map(|key| root.sections(key));
    let tests = sections.filter_map(|section| section.child("when")?.child(name));
    tests.flat_map(Node::items).filter_map(|item| item.string().ok().map(str::to_owned)).collect()
}

fn checked(name: &str, mut values: Vec<Value>) -> Result<Vec<Value>, String> {
    if !(1..=limits::POINTS).contains(&values.len()) {
        return Err(format!(
            "`{name}` has {} values; a job has 1 to {} points",
            values.len(),
            limits::POINTS
        ));
    }
    if values.iter().any(|value| matches!(value, Value::Float(_))) {
        values.iter_mut().for_each(|value| {
            *value = value.integer().map_or(value.clone(), |n| Value::Float(n as f64))
        });
    }
    if values.iter().any(|value| discriminant(value) != discriminant(&values[0])) {
        return Err(format!("the values of `{name}` must all be of one type"));
    }
    match values.iter().enumerate().find(|(index, value)| values[..*index].contains(value)) {
        Some((_, value)) => Err(format!("`{name}` has the value {value} twice")),
        None => Ok(values),
    }
}

/// For params and vars.
pub(super) fn check_variable_name(node: Node) -> Result<()> {
    let name = node.key;
    if name == "i" {
        return Err(
            node.key_error("`i` is the counter of `each` and `repeat`; choose another name")
        );
    }
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if !starts_well || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
        return Err(node.key_error(format!(
            "`{name}` cannot be used in `${{...}}`: use letters, digits and _"
        )));
    }
    Ok(())
}
