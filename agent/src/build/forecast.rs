//! What building a job's arms on this host would take.

use super::trees::{Tree, Trees};
use super::{cache::Slot, contrib, server, toolchain::Recipe};
use crate::{account::Account, workspace};
use anyhow::Result;
use pgduel_model::plan::{Arm, Plan};
use pgduel_model::{Concern, event::Warning};
use pgduel_source::{Cache, Patched};
use std::path::{Path, PathBuf};

pub struct BuildForecast {
    /// `cached`, `incremental` or `full`.
    pub build: &'static str,
    pub build_reason: String,
    /// Of a base that would spare a full build.
    pub hint: Option<Warning>,
}

impl BuildForecast {
    fn new(build: &'static str, reason: impl Into<String>) -> Self {
        Self { build, build_reason: reason.into(), hint: None }
    }

    /// For each arm, given that those before it have been built.
    pub fn of_each(
        plan: &Plan,
        sources: &[Option<Patched>],
        (dir, run_as): (&Path, Option<&str>),
    ) -> Result<Vec<Self>> {
        let (account, cache) = (Account::choose(run_as)?, Cache::open(dir)?);
        let home = workspace::home(dir, &account);
        let has_contrib = contrib::is_needed(plan, sources.iter().flatten());
        let mut all = Vec::new();
        for (index, (arm, source)) in plan.arms.iter().zip(sources).enumerate() {
            let Some(source) = source else {
                all.push(Self::new("cached", "it is an installation"));
                continue;
            };
            let Ok(recipe) = Recipe::new(plan.build_of(arm), has_contrib, &account) else {
                all.push(Self::new("full", "this host lacks its compiler"));
                continue;
            };
            let (trees, slot) =
                (Trees::new(&home, &recipe), Slot::path(&home, &server::inputs(&recipe, source)));
            let (is_cached, mut built) = account.acting(|| Ok((slot.exists(), trees.all())))?;
            let bases =
                account.acting(|| Ok(Vec::from_iter(built.iter().filter_map(Tree::base))))?;
            let fits = |base: &_| {
                let other = cache.prepare(&Arm { source: Clone::clone(base), ..arm.clone() });
                let exact = other.ok().flatten().filter(|it| it.warnings().is_empty());
                exact.is_some_and(|it| trees.nearest(&built, &it).is_ok())
            };
            let is_base_new = all.iter().any(|earlier: &Self| earlier.build == "full");
            let is_costly = !is_cached && (is_base_new || trees.nearest(&built, source).is_err());
            let others =
                bases.iter().filter(|it| is_costly && arm.own_patches > 0 && **it != arm.source);
            let typed = others.filter_map(|it| cache.name_of(it).filter(|_| fits(it))).next();
            let mut is_repeated = false;
            for ((other, earlier), forecast) in plan.arms[..index].iter().zip(sources).zip(&all) {
                let is_alike = plan.build_of(other) == plan.build_of(arm);
                let Some(earlier) = earlier.as_ref().filter(|_| is_alike) else { continue };
                is_repeated |= earlier.digest() == source.digest();
                let tree =
                    Tree { folder: PathBuf::new(), manifest: earlier.manifest(), has_contrib };
                built.extend((forecast.build != "cached").then_some(tree));
            }
            let forecast = match trees.nearest(&built, source) {
                _ if is_cached => Self::new("cached", "it has been built before"),
                _ if is_repeated => Self::new("cached", "an earlier arm is the same"),
                Ok(near) => Self::new("incremental", near.reason()),
                Err(reason) => Self::new("full", reason),
            };
            let hint = typed.map(|typed| {
                Concern::BuiltBase.warning(format!(
                    "The patch of arm {} also applies to a base that is already built. To spare a full build, give --base {}",
                    arm.name,
                    shlex::try_quote(&typed).unwrap_or_default()
                ))
            });
            all.push(Self { hint, ..forecast });
        }
        Ok(all)
    }
}
