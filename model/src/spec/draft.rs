//! An arm as it is written, before its inputs are looked at.

use super::node::{Names, Node, Table};
use super::{Anchor, Result, SpecError, params::check_variable_name};
use crate::Params;
use std::ops::Range;

/// A path or a source, and where it was written.
#[derive(Clone)]
pub(super) struct Located {
    pub text: String,
    pub span: Option<Range<usize>>,
}

impl Located {
    pub(super) fn typed(text: &str) -> Self {
        Self { text: text.to_owned(), span: None }
    }

    pub(super) fn read(node: Node, names: &Names) -> Result<Self> {
        let (written, text) = (node.string()?, node.text(names)?);
        let public = crate::without_secrets(&text);
        let is_secret = |(name, value): &(&String, &crate::Value)| {
            written.contains(&format!("${{{name}}}")) && !public.contains(&value.to_string())
        };
        if let Some((name, _)) = names.values.iter().find(is_secret) {
            return Err(node.error(format!(
                "the param `{name}` is part of a URL's password or query, and every report lists the params. Give the URL with --base, --arm or --patch."
            )));
        }
        Ok(Self { text, span: Some(node.span()) })
    }

    pub(super) fn list(node: Option<Node>, names: &Names) -> Result<Vec<Self>> {
        let items = node.map(Node::items).unwrap_or_default();
        items.into_iter().map(|item| Self::read(item, names)).collect()
    }

    pub(super) fn anchor(&self) -> Anchor {
        if self.span.is_some() { Anchor::Spec } else { Anchor::CommandLine }
    }

    pub(super) fn error(&self, message: String) -> SpecError {
        SpecError::at(self.span.clone(), message)
    }
}

/// An arm whose inputs have not been looked at yet.
#[derive(Clone, Default)]
pub(super) struct ArmDraft<'a> {
    pub name: String,
    pub settings: Vec<Node<'a>>,
    /// From `--vary`.
    pub varied: Option<(String, String)>,
    pub is_control: bool,
    pub span: Option<Range<usize>>,
    pub source: Option<Located>,
    pub patches: Vec<Located>,
    pub extensions: Vec<Located>,
    pub vars: Vec<Node<'a>>,
    pub table: Table<'a>,
}

impl<'a> ArmDraft<'a> {
    pub(super) fn renamed(&self, name: &str) -> Self {
        Self { name: name.to_owned(), span: None, ..self.clone() }
    }

    pub(super) fn typed(name: &str, source: Option<&String>) -> Self {
        Self {
            name: name.to_owned(),
            source: source.map(|text| Located::typed(text)),
            ..Self::default()
        }
    }

    pub(super) fn read(node: Node<'a>, constants: &Names) -> Result<Self> {
        let table = node.table(&[
            "name",
            "source",
            "patches",
            "settings",
            "vars",
            "cflags",
            "configure",
            "extensions",
        ])?;
        let name = table.get("name").ok_or_else(|| node.error("an arm needs a `name`"))?;
        let vars = table.entries("vars")?;
        vars.iter().try_for_each(|var| check_variable_name(*var))?;
        Ok(Self {
            name: name.text(constants)?,
            span: Some(name.span()),
            source: table.read("source", |source| Located::read(source, constants))?,
            patches: Located::list(table.get("patches"), constants)?,
            settings: table.entries("settings")?,
            extensions: Located::list(table.get("extensions"), constants)?,
            vars,
            varied: None,
            is_control: false,
            table,
        })
    }

    /// The params and this arm's vars.
    pub(super) fn names(&self, params: &Params, all: &[Self]) -> Result<Names> {
        let common = without_vars(params, all);
        let mut values = params.clone();
        for var in &self.vars {
            if values.insert(var.key.to_owned(), var.scalar(&common)?).is_some() {
                return Err(var.key_error(format!("`{}` is both a param and a var", var.key)));
            }
        }
        let reason = format!("is not among the `vars` of arm {}", self.name);
        Ok(Names { values, barred: bar_vars(all, &reason), ..Names::default() })
    }
}

/// The names for text that all arms have in common.
pub(super) fn without_vars(params: &Params, drafts: &[ArmDraft]) -> Names {
    let reason = "is a var, which only steps and settings can use";
    Names { values: params.clone(), barred: bar_vars(drafts, reason), ..Names::default() }
}

fn bar_vars(drafts: &[ArmDraft], reason: &str) -> Vec<(String, String)> {
    let vars = drafts.iter().flat_map(|draft| &draft.vars);
    vars.map(|var| (var.key.to_owned(), reason.to_owned())).collect()
}
