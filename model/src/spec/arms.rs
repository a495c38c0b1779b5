//! `[[arm]]`.

use super::draft::{ArmDraft, Located};
use super::node::{Names, Table};
use super::{Inputs, Overrides, Patches, Result, SpecError};
use crate::plan::{Arm, Source};
use crate::{event::Warning, limits};

pub(super) fn read<'a>(
    root: &Table<'a>,
    overrides: &Overrides,
    constants: &Names,
) -> Result<Vec<ArmDraft<'a>>> {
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
fn read_patches(paths: &[Located], inputs: &mut dyn Inputs, all: &mut Patches) -> Result<()> {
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
) -> Result<Vec<Arm>> {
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
