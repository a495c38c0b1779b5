//! `[[arm]]`.

use super::node::{Names, Node, Table};
use super::{Anchor, Inputs, Overrides, Patches, SpecError, params::check_variable_name};
use crate::plan::{Arm, Source};
use crate::{Params, event::Warning, limits};
use std::ops::Range;

/// A path or a source, and where it was written.
#[derive(Clone)]
pub(super) struct Located {
    text: String,
    span: Option<Range<usize>>,
}

impl Located {
    pub(super) fn typed(text: &str) -> Self {
        Self { text: text.to_owned(), span: None }
    }

    fn read(node: Node, names: &Names) -> Result<Self, SpecError> {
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

    pub(super) fn list(node: Option<Node>, names: &Names) -> Result<Vec<Self>, SpecError> {
        let items = node.map(Node::items).unwrap_or_default();
        items.into_iter().map(|item| Self::read(item, names)).collect()
    }

    fn anchor(&self) -> Anchor {
        if self.span.is_some() { Anchor::Spec } else { Anchor::CommandLine }
    }

    fn error(&self, message: String) -> SpecError {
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

    fn read(node: Node<'a>, constants: &Names) -> Result<Self, SpecError> {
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
    pub(super) fn names(&self, params: &Params, all: &[Self]) -> Result<Names, SpecError> {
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

pub(super) fn read<'a>(
    root: &Table<'a>,
    overrides: &Overrides,
    constants: &Names,
) -> Result<Vec<ArmDraft<'a>>, SpecError> {
    let sections = root.sections("arm").into_iter();
    let mut drafts =
        sections.map(|node| ArmDraft::read(node, constants)).collect::<Result<Vec<_>, _>>()?;
    super::typed_arms::apply(&mut drafts, overrides)?;
    if drafts.len() > limits::ARMS {
        return Err(SpecError::new(format!(
            "there are {} arms; the limit is {}",
            drafts.len(),
            limits::ARMS
        )));
    }
    for (index, draft) in drafts.iter().enumerate() {
        let error = |message| SpecError::at(draft.span.clone(), message);
        limits::check_name(&draft.name).map_err(error)?;
        if drafts[..index].iter().any(|earlier| earlier.name == draft.name) {
            return Err(error(format!("two arms are named `{}`", draft.name)));
        }
    }
    Ok(drafts)
}

/// Of a few arms every two, and of many each with the one before.
pub(super) fn between(drafts: &[ArmDraft]) -> Vec<[usize; 2]> {
    const FEW: usize = 4;
    let arms: Vec<_> = (1..drafts.len()).filter(|arm| !drafts[*arm].is_control).collect();
    let all = arms.iter().flat_map(|later| arms.iter().map(|earlier| [*earlier, *later]));
    all.filter(|[earlier, later]| earlier < later && (arms.len() <= FEW || earlier + 1 == *later))
        .collect()
}

/// The spec's list and the command line's are a series each.
fn read_patches(
    paths: &[Located],
    inputs: &mut dyn Inputs,
    all: &mut Patches,
) -> Result<(), SpecError> {
    for list in paths.chunk_by(|a, b| a.anchor() == b.anchor()) {
        let named: Vec<_> = list.iter().map(|path| (&*path.text, path.anchor())).collect();
        all.extend(inputs.patches(&named).map_err(|(index, cause)| list[index].error(cause))?);
    }
    Ok(())
}

pub(super) fn pin(
    drafts: &[ArmDraft],
    instrument: &[Located],
    inputs: &mut dyn Inputs,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Arm>, SpecError> {
    let mut arms = Vec::new();
    for draft in drafts {
        let mut all = Patches::default();
        read_patches(&draft.patches, inputs, &mut all)?;
        let own_patches = all.applied.len();
        read_patches(instrument, inputs, &mut all)?;
        let Patches { applied: patches, skipped, warnings: new } = all;
        for warning in new {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        let source = match draft.source.as_ref().or(drafts[0].source.as_ref()) {
            Some(given) => inputs
                .source(Some((&given.text, given.anchor())))
                .map_err(|cause| given.error(cause))?,
            None if patches.is_empty() => inputs.source(None).map_err(SpecError::new)?,
            None => {
                return Err(SpecError::new(
                    "a patch needs a source to apply to: give one with --base",
                ));
            }
        };
        if let (Source::Installation { path }, Some(patch)) = (&source, patches.first()) {
            return Err(SpecError::new(format!(
                "arm {} is the installation {path}, which is not built and so cannot take the patch {}. \
                 Give a source folder, REPO#REF, a tarball or release:VERSION instead.",
                draft.name, patch.name
            )));
        }
        let extension = |given: &Located| {
            inputs.extension(&given.text, given.anchor()).map_err(|cause| given.error(cause))
        };
        arms.push(Arm {
            extensions: draft.extensions.iter().map(extension).collect::<Result<_, _>>()?,
            build: None,
            name: draft.name.clone(),
            own_patches,
            source,
            patches,
            skipped,
            is_control: draft.is_control,
        });
    }
    Ok(arms)
}
