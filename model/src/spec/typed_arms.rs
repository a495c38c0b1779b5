//! The options that add arms or replace them.

use super::draft::{ArmDraft, Located};
use super::{Overrides, Result, SpecError};

pub(super) fn apply(drafts: &mut Vec<ArmDraft>, overrides: &Overrides) -> Result<()> {
    let is_replaced = !overrides.arms.is_empty();
    if is_replaced {
        *drafts = overrides
            .arms
            .iter()
            .map(|(name, source)| ArmDraft::typed(name, Some(source)))
            .collect();
    }
    match (&overrides.base, drafts.first_mut()) {
        (Some(base), Some(first)) if !is_replaced => first.source = Some(Located::typed(base)),
        (Some(base), _) => drafts.insert(0, ArmDraft::typed("base", Some(base))),
        (None, None) => drafts.push(ArmDraft::typed("installed", None)),
        (None, Some(_)) => {}
    }
    let in_its_place = in_place_of(&drafts[0], overrides)?;
    if !in_its_place.is_empty() {
        drafts.splice(..1, in_its_place);
    }
    if !overrides.patches.is_empty() && drafts.iter().any(|draft| draft.name == "patched") {
        return Err(SpecError::new(
            "--patch adds an arm named `patched`, but there is one already; rename that one",
        ));
    }
    let patched = [("patched".to_owned(), overrides.patches.clone())];
    for (name, patches) in
        patched.iter().filter(|(_, patches)| !patches.is_empty()).chain(&overrides.variants)
    {
        let mut arm = drafts[0].renamed(name);
        arm.patches.extend(patches.iter().map(|path| Located::typed(path)));
        drafts.push(arm);
    }
    if overrides.control {
        drafts.push(ArmDraft { is_control: true, ..drafts[0].renamed("control") });
    }
    Ok(())
}

/// The arms of `--extension` or of `--vary`.
fn in_place_of<'a>(base: &ArmDraft<'a>, overrides: &Overrides) -> Result<Vec<ArmDraft<'a>>> {
    let Some((setting, list)) = &overrides.vary else {
        let arm = |(name, source): &(String, String)| {
            let mut arm = base.renamed(name);
            arm.extensions.push(Located::typed(source));
            arm
        };
        return Ok(overrides.extensions.iter().map(arm).collect());
    };
    if !overrides.extensions.is_empty() {
        return Err(SpecError::new(
            "--vary and --extension both take the place of the base arm, so give only one",
        ));
    } else if !list.contains(',') {
        return Err(SpecError::new(format!(
            "--vary needs two values or more. For one, use --setting {setting}={list}."
        )));
    }
    let is_secret = |value: &str| {
        let assignment = format!("{setting}={value}");
        crate::without_secrets(&assignment) != assignment
    };
    let arm = |(value, number): (&str, usize)| {
        let label = if is_secret(value) { number.to_string() } else { value.to_owned() };
        let name = format!("{setting}-{label}")
            .replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c), "_");
        ArmDraft { varied: Some((setting.clone(), value.to_owned())), ..base.renamed(&name) }
    };
    Ok(list.split(',').map(str::trim).zip(1..).map(arm).collect())
}
