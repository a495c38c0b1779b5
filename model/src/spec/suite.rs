//! `queries`: a step for each file, or for each query of a single file.

use super::node::{Names, Node};
use super::{Result, workload::Reader};
use crate::plan::{Action, Measure, Member, Step};
use crate::{limits, sql};
use std::{collections::HashMap, path::Path};

struct Query<'a> {
    item: Node<'a>,
    path: String,
    name: String,
    text: String,
}

impl<'a> Query<'a> {
    fn of_file(item: Node<'a>, path: String, text: String) -> Self {
        let stem = Path::new(&path).file_stem().unwrap_or_default().to_string_lossy();
        let name = limits::clip(&stem.replace(char::is_control, " "), limits::TITLE_BYTES);
        Self { item, path, name, text }
    }

    /// Its statements, numbered, if there are several and none can depend on another.
    fn parts(&self) -> Option<Vec<Self>> {
        let statements = sql::split(&self.text).ok()?;
        let part = |(text, number): (&&str, usize)| Self {
            item: self.item,
            path: self.path.clone(),
            name: format!("{} {number}", self.name),
            text: (*text).to_owned(),
        };
        (statements.len() > 1 && statements.iter().all(|it| sql::only_reads(it)))
            .then(|| statements.iter().zip(1..).map(part).collect())
    }
}

impl Reader<'_> {
    /// Copies of `model`, each with one query.
    pub(super) fn suite(
        &mut self,
        model: &Step,
        node: Node,
        names: &Names,
        times: Option<u64>,
    ) -> Result<Vec<Step>> {
        let mut queries = Vec::new();
        for item in if node.is_table() { node.entries()? } else { node.items() } {
            let files = match node.is_table() {
                true => vec![(format!("{}.sql", item.key), item.string()?.to_owned())],
                false => self
                    .inputs
                    .sql_files(&item.text(names)?)
                    .map_err(|cause| item.error(cause).of_values())?,
            };
            queries.extend(files.into_iter().map(|(path, text)| Query::of_file(item, path, text)));
        }
        if let ([only], false) = (&queries[..], node.is_table()) {
            queries = only.parts().unwrap_or(queries);
        }
        let (mut steps, mut paths) = (Vec::new(), HashMap::new());
        for Query { item, path, name: query, text } in queries {
            let (script, first) =
                self.template_from(item, &text, names, times).map_err(|it| it.within(&path))?;
            match sql::split(&first) {
                Ok(statements) if !statements.is_empty() => {}
                Ok(_) => return Err(item.error(format!("{path} holds no statement"))),
                Err(error) => return Err(item.error(format!("{path}: {error}"))),
            }
            if let Some(other) = paths.insert(query.clone(), path.clone()) {
                return Err(item.error(format!(
                    "{other} and {path} would both be the query `{query}`; rename one"
                )));
            }
            let own = model.measure.as_ref().map_or("", |it| &it.name);
            let member = |measure: &Measure| Measure {
                name: format!("{own}: {query}{}", &measure.name[own.len()..]),
                member: Some(Member { suite: measure.name.clone(), query: query.clone() }),
                ..measure.clone()
            };
            steps.push(Step {
                action: Action::Sql(vec![script]),
                measure: model.measure.as_ref().map(member),
                extras: model.extras.iter().map(member).collect(),
                ..model.clone()
            });
        }
        if steps.is_empty() { Err(node.error("`queries` holds no query")) } else { Ok(steps) }
    }
}
