//! How an arm's code differs from the baseline's, as far as that can be counted.

use super::system::is_never_installed;
use anyhow::Result;
use pgduel_model::plan::BuildSystem;
use pgduel_source::{CodeChange, Lines, Patched};
use std::collections::BTreeMap;
use std::path::Path;

/// Sources of other bases that differ in more files are versions, and not a patch.
const MOST_FILES: usize = 50;

/// By path.
pub(super) type Marked = BTreeMap<String, Lines>;

#[derive(Default)]
pub(super) struct Patch {
    /// To count in the arm.
    pub added: Marked,
    /// To count in the baseline.
    pub deleted: Marked,
    pub uncounted: Vec<String>,
}

impl Patch {
    /// `None` unless the one is a patch to the other.
    pub(super) fn between([old, new]: [&Patched; 2], system: BuildSystem) -> Result<Option<Self>> {
        let mut paths = new.differences(&old.manifest());
        paths.retain(|path| !is_never_installed(path) && !path.starts_with("src/test/"));
        if paths.len() > MOST_FILES && !new.has_base_of(old) {
            return Ok(None);
        }
        let mut patch = Self::default();
        for path in paths {
            let ending =
                Path::new(&path).extension().and_then(|it| it.to_str()).unwrap_or_default();
            let is_header = ending == "h";
            if !is_header && !["c", "y", "l"].contains(&ending) {
                let is_idle =
                    ["sgml", "po"].contains(&ending) || ending == "build" && system.is_make();
                patch.uncounted.extend((!is_idle).then_some(path));
                continue;
            }
            let CodeChange { added, deleted, alters_declarations } =
                CodeChange::between([old, new], &path)?;
            let is_grammar = !is_header && ending != "c";
            let is_in_code = |lines: &Lines| {
                !lines.functions.is_empty() || is_grammar && !lines.numbers.is_empty()
            };
            // The file's other lines show at least which steps come near such a change.
            if is_in_code(&added) || alters_declarations && !is_header && new.has(&path) {
                patch.added.insert(path.clone(), added);
            }
            // A grammar's rule that is rewritten counts in the arm.
            let is_rewritten = is_grammar && patch.added.contains_key(&path);
            if is_in_code(&deleted) && !is_rewritten {
                patch.deleted.insert(path.clone(), deleted);
            }
            patch.uncounted.extend((alters_declarations && !is_grammar).then_some(path));
        }
        Ok(Some(patch))
    }
}
