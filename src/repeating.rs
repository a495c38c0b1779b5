//! A job's export as a SPEC. It holds the plan and the patches, so only the sources must be found again.

use crate::{cli::Changes, output::say};
use anyhow::{Context, Result, anyhow, bail, ensure};
use pgduel_coordinator::export::Reader;
use pgduel_model::Concern;
use pgduel_model::decoded;
use pgduel_model::event::Binary;
use pgduel_model::plan::{Arm, Plan, Source};
use pgduel_model::results::{JobRecord, TaskResults};
use pgduel_model::spec::{Anchor, Inputs};
use pgduel_source::{Cache, Pinner};
use std::io::{BufReader, Read};
use std::{fs::File, path::Path};

const POSTGRES_GIT: &str = "https://git.postgresql.org/git/postgresql.git";

pub(crate) fn is_export(path: &Path) -> bool {
    let mut start = Vec::new();
    // A pipe can be read only once.
    path.is_file()
        && File::open(path).and_then(|file| decoded(file).take(64).read_to_end(&mut start)).is_ok()
        && start.trim_ascii_start().starts_with(b"{\"pgduel-export\"")
}

pub(crate) fn plan(
    path: &Path,
    changes: &Changes,
    cache: &Cache,
    pinner: &mut Pinner,
) -> Result<Plan> {
    let sources = Changes {
        base: changes.base.clone(),
        arm: changes.arm.clone(),
        no_reach: changes.no_reach,
        ..Changes::default()
    };
    ensure!(
        *changes == sources,
        "an export is repeated as it is. Only --base and --arm apply, to say where its sources are."
    );
    let record =
        only_job(path, cache).with_context(|| format!("cannot repeat {}", path.display()))?;
    if let Some(key) = unknown_key(&std::fs::read(cache.files().path(record.job.plan))?)? {
        bail!("the exported job uses `{key}`, which this pgduel lacks. Upgrade it.");
    }
    let tasks = 0..record.job.tasks.len();
    let mut built = tasks.map(|task| TaskResults::of(&record.job, task, &record.entries).binaries);
    let built = built.find(|binaries| !binaries.is_empty()).unwrap_or_default();
    let (mut plan, original) = (record.plan.clone(), &record.plan.arms);
    let names = || original.iter().map(|arm| &arm.name);
    if let Some((name, _)) = changes.arm.iter().find(|(name, _)| names().all(|it| it != name)) {
        bail!("the export has no arm `{name}`{}", pgduel_model::did_you_mean(name, names()));
    }
    for (index, arm) in plan.arms.iter_mut().enumerate() {
        // What is said of one arm's source holds for the others that have it.
        let shares =
            |name: &String| original.iter().any(|it| it.name == *name && it.source == arm.source);
        let own = changes.arm.iter().find(|(name, _)| *name == arm.name);
        let base = changes.base.as_ref().filter(|_| shares(&original[0].name));
        let namesake = changes.arm.iter().find(|(name, _)| shares(name));
        let given = own.map(|(_, source)| source).or(base).or(namesake.map(|(_, source)| source));
        let hint = format!("Say where it is with --arm {}=SOURCE", arm.name);
        let finder = Finder { given: given.map(String::as_str), built: built.get(index), cache };
        arm.source = finder.find(arm, pinner).map_err(|error| {
            anyhow!("cannot find the source of arm {}: {error:#}\n{hint}.", arm.name)
        })?;
    }
    if original.iter().any(|arm| arm.is_installed()) {
        let message = "This job repeats one on installations, which an export cannot pin.";
        let warning = Concern::InstallationRepeated.warning(message);
        plan.warnings.retain(|earlier| earlier.code != warning.code);
        plan.warnings.push(warning);
    }
    let extensions =
        plan.arms.iter().flat_map(|arm| &arm.extensions).map(|it| (&it.origin, it.digest));
    if let Some((name, _)) = extensions
        .chain(plan.data().map(|it| (&it.name, it.digest)))
        .find(|(_, it)| !cache.files().has(*it))
    {
        bail!(
            "an export holds no data and no extension, and this folder's cache lacks {name}. Run the job's own command instead."
        );
    }
    ensure!(!plan.is_survey(), "that job only chose a review's workloads, and timed nothing");
    plan.points.iter_mut().for_each(|point| point.sampling.gate = None);
    plan.review = None;
    Ok(plan)
}

/// A later release's plan may say something that would be passed over in silence.
fn unknown_key(plan: &[u8]) -> Result<Option<String>> {
    let mut keys = Vec::new();
    let json = &mut serde_json::Deserializer::from_slice(plan);
    let _: Plan = serde_ignored::deserialize(json, |path| keys.push(path.to_string()))?;
    // Stored plans list there what their other keys imply.
    Ok(keys.into_iter().find(|key| key != "requires"))
}

fn only_job(path: &Path, cache: &Cache) -> Result<JobRecord> {
    let mut reader = Reader::new(BufReader::new(decoded(File::open(path)?)), cache.files())?;
    let first = reader.next_job()?.context("it holds no job")?;
    ensure!(
        reader.next_job()?.is_none(),
        "it holds several jobs. Export just one, with `pgduel export JOB`."
    );
    Ok(first)
}

struct Finder<'a> {
    /// From the command line.
    given: Option<&'a str>,
    /// What the exported job made of this arm.
    built: Option<&'a Binary>,
    cache: &'a Cache,
}

impl Finder<'_> {
    fn find(&self, arm: &Arm, pinner: &mut Pinner) -> Result<Source> {
        let mut pin = |text: &str| {
            pinner.source(Some((text, Anchor::CommandLine))).map_err(anyhow::Error::msg)
        };
        let (digest, origin, commit, committed_at) = match &arm.source {
            Source::Installation { path } => return pin(self.given.unwrap_or(path)),
            Source::Archive { digest, .. }
                if self.given.is_none() && self.cache.files().has(*digest) =>
            {
                return Ok(arm.source.clone());
            }
            Source::Archive { digest, origin, commit, committed_at } => {
                (*digest, origin, commit, *committed_at)
            }
        };
        let place = self.place(origin, commit.as_deref())?;
        let Source::Archive { digest: found, commit: found_commit, .. } = pin(&place)? else {
            bail!("{place} is an installation, but the job built {origin}");
        };
        let source = Source::Archive {
            digest: found,
            origin: origin.clone(),
            commit: commit.clone(),
            committed_at,
        };
        let is_same = match self.built.and_then(|binary| binary.source_digest) {
            Some(content) => {
                let patched = self.cache.prepare(&Arm { source: source.clone(), ..arm.clone() })?;
                patched.is_some_and(|patched| patched.digest() == content)
            }
            None => {
                let is_clean = commit.is_some() && !origin.ends_with("uncommitted changes");
                found == digest || is_clean && found_commit == *commit
            }
        };
        ensure!(is_same, "{place} has other content than {origin}, which the job built");
        Ok(source)
    }

    /// A SOURCE that should have the same content.
    fn place(&self, origin: &str, commit: Option<&str>) -> Result<String> {
        let is_url = |text: &str| text.starts_with("https://") || text.starts_with("http://");
        let is_repository = |text: &str| {
            let path = pgduel_source::expand_home(text);
            let has = |name| path.join(name).exists();
            !text.contains('#') && (text.ends_with(".git") || has(".git") || has("HEAD"))
        };
        Ok(match (self.given, commit) {
            (Some(given), Some(commit))
                if is_repository(given) && !origin.ends_with("uncommitted changes") =>
            {
                format!("{given}#{commit}")
            }
            (Some(given), _) => given.to_owned(),
            _ if origin.ends_with("uncommitted changes") => {
                bail!("it was {origin}, which an export does not hold")
            }
            (None, Some(commit)) => {
                let own = origin
                    .rsplit_once('#')
                    .map(|(url, _)| url.to_owned())
                    .filter(|url| is_url(url));
                let usual =
                    || std::env::var("PGDUEL_GIT_MIRROR").unwrap_or_else(|_| POSTGRES_GIT.into());
                format!("{}#{commit}", own.unwrap_or_else(usual))
            }
            (None, None) if is_url(origin) || origin.starts_with("release:") => origin.to_owned(),
            (None, None) => {
                let version = &self
                    .built
                    .with_context(|| format!("it was {origin}, which was never built"))?
                    .version;
                say(&format!("trying release {version} for {origin}"));
                format!("release:{version}")
            }
        })
    }
}
