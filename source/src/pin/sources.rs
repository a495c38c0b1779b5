//! From a SOURCE to an installation's path, or to an archive in the cache.

use super::{Pinner, file_name, is_url};
use crate::{archive, download, git::Repository, input::check_size, tree::Kind};
use anyhow::{Context, Result, bail, ensure};
use pgduel_model::{Digest, limits, plan::Source, public_address, spec::Anchor};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

/// What PGXS makes. A stale one would be installed in place of the source beside it.
const PRODUCTS: [&str; 5] = ["o", "so", "dylib", "bc", "a"];

impl Pinner<'_> {
    pub(super) fn source_key(&self, text: &str, anchor: Anchor) -> Result<String> {
        Ok(if is_url(text) {
            text.to_owned()
        } else {
            std::path::absolute(self.path(text, anchor))?.display().to_string()
        })
    }

    pub(super) fn pin(&mut self, text: &str, anchor: Anchor, kind: Kind) -> Result<Source> {
        ensure!(!text.is_empty(), "the source is empty");
        let (path, key) = (self.path(text, anchor), self.source_key(text, anchor)?);
        if let Some(known) = self.pinned.get(&key) {
            return Ok(known.clone());
        }
        let archive =
            |digest, origin| Source::Archive { digest, origin, commit: None, committed_at: None };
        let may_be_remote =
            !self.is_for_this_host && text.starts_with('/') && kind == Kind::Postgres;
        let source = if let Some(version) = text.strip_prefix("release:") {
            let digest =
                self.remembered(text, || download::release(version, self.cache.files()))?;
            archive(digest, text.to_owned())
        } else if path.join("bin/postgres").is_file() {
            Source::Installation { path: key.clone() }
        } else if let Some(source) = meson_source(&path) {
            log::info!(
                "{text} is a build folder of Meson, so {} is built with Meson, but with pgduel's own options",
                source.display()
            );
            self.has_met_meson = true;
            self.folder(&source, kind)?
        } else if path.is_dir() && (path.join("configure").exists() || !may_be_remote) {
            self.folder(&path, kind)?
        } else if path.is_file() {
            let file = File::open(&path).with_context(|| format!("cannot read {text}"))?;
            check_size(text, file.metadata()?.len(), limits::UPLOAD_BYTES)?;
            archive(self.cache.files().add(file)?, file_name(&path))
        } else if let Some((location, reference)) = text.rsplit_once('#') {
            let (repository, name, [commit]) =
                self.resolve(Some(location), [reference], anchor, Some(1))?;
            self.commit(&repository, format!("{name}#{reference}"), commit)?
        } else if is_url(text) {
            ensure!(
                text.starts_with("http") && !text.ends_with(".git"),
                "a git URL needs a ref, as in {}#master",
                public_address(text)
            );
            log::info!("fetching {}", public_address(text));
            archive(download::file(text, self.cache.files())?, public_address(text))
        } else if may_be_remote {
            log::info!(
                "{text} is no source here, so it is taken for an installation on the agents"
            );
            Source::Installation { path: key.clone() }
        } else {
            let absent = format!(
                "{} does not exist. A source is an installation, a source folder, REPO#REF, a tarball or release:VERSION.",
                path.display()
            );
            if anchor == Anchor::Spec
                || text.starts_with(['/', '.', '~'])
                || Repository::here().is_none()
            {
                bail!(absent);
            }
            let found = self.resolve(None, [text], anchor, None);
            let (repository, name, [commit]) =
                found.map_err(|error| anyhow::anyhow!("{absent} As a ref: {error:#}"))?;
            self.commit(&repository, format!("{name}#{text}"), commit)?
        };
        if let Source::Archive { digest, commit, .. } = &source
            && !path.is_dir()
        {
            let lasting = match (commit, text.rsplit_once('#')) {
                (Some(commit), Some((location, _))) => {
                    format!("{}#{commit}", self.source_key(location, anchor)?)
                }
                (Some(commit), None) => commit.clone(),
                (None, _) if path.is_file() => key.clone(),
                (None, _) => text.to_owned(),
            };
            fs::write(self.cache.name_note(*digest), public_address(&lasting))?;
        }
        self.pinned.insert(key, source.clone());
        Ok(source)
    }

    /// For names whose content never changes.
    fn remembered(&self, name: &str, make: impl FnOnce() -> Result<Digest>) -> Result<Digest> {
        let note = self.cache.root.join("pins").join(Digest::of(name).to_string());
        let known = fs::read_to_string(&note).ok().and_then(|text| text.parse().ok());
        if let Some(digest) = known.filter(|digest| self.cache.files().has(*digest)) {
            return Ok(digest);
        }
        log::info!("fetching {name}");
        let digest = make()?;
        fs::write(note, digest.to_string())?;
        Ok(digest)
    }

    fn stored(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Digest> {
        let mut partial = self.cache.files().create()?;
        write(&mut partial)?;
        Ok(partial.finish()?)
    }

    /// A repository that has these refs, its name, and their commits. Without a location it is the
    /// checkout that pgduel runs in. Of a remote one, `depth` commits are fetched, or else all.
    pub(super) fn resolve<const N: usize>(
        &self,
        location: Option<&str>,
        references: [&str; N],
        anchor: Anchor,
        depth: Option<u32>,
    ) -> Result<(Repository, String, [String; N])> {
        let url = location.filter(|it| is_url(it));
        let (repository, name) = match (url, location.map(|it| self.path(it, anchor))) {
            (Some(url), _) => (
                Repository::private(&self.cache.root.join("git").join(Digest::of(url).short()))?,
                public_address(url),
            ),
            (None, Some(path)) => (Repository::open(&path)?, file_name(&path)),
            (None, None) => {
                let (repository, top) = Repository::here()
                    .context("this folder is in no git checkout; write REPO#A..B")?;
                (repository, file_name(&top))
            }
        };
        let mut commits = references.map(str::to_owned);
        for reference in &mut commits {
            url.inspect(|_| log::info!("asking {name} for {reference}"));
            let commit = url.map_or_else(
                || repository.commit(reference),
                |url| repository.fetch(url, reference, depth),
            );
            *reference = commit.with_context(|| format!("cannot find `{reference}` in {name}"))?;
        }
        Ok((repository, name, commits))
    }

    pub(super) fn commit(
        &self,
        repository: &Repository,
        origin: String,
        commit: String,
    ) -> Result<Source> {
        let pack = |to: &mut dyn Write| {
            let mut compressed = archive::compress(to);
            repository.archive(&commit, &mut compressed)?;
            Ok(compressed.try_finish()?)
        };
        let digest = self.remembered(&format!("commit {commit}"), || self.stored(pack))?;
        let committed_at = repository.date(&commit);
        Ok(Source::Archive { digest, origin, committed_at, commit: Some(commit) })
    }

    fn folder(&self, path: &Path, kind: Kind) -> Result<Source> {
        let name = path.display();
        match kind {
            _ if kind.is_in(path) => {}
            Kind::Extension => bail!("{name} {}", kind.refusal()),
            Kind::Postgres => {
                let hint = ". For an extension, use --extension NAME=SOURCE.";
                bail!(
                    "{name} is neither an installation (it has no bin/postgres) nor PostgreSQL's source (configure and src/backend){}",
                    if Kind::Extension.is_in(path) { hint } else { "" }
                )
            }
        }
        let path = path.canonicalize()?;
        let (mut origin, mut commit, mut committed_at) = (file_name(&path), None, None);
        let mut files = if let Some(checkout) = Repository::at(&path) {
            commit = checkout.commit("HEAD").ok();
            committed_at = commit.as_ref().and_then(|commit| checkout.date(commit));
            if checkout.is_dirty()? {
                origin.push_str(" with uncommitted changes");
            }
            checkout.files(&path)?
        } else if path.join("config.status").exists() || kind == Kind::Extension {
            // It may have been built in. Its .gitignore files know the products.
            Repository::private(&self.cache.root.join("git/empty"))?.files(&path)?
        } else {
            let entries = walkdir::WalkDir::new(&path).sort_by_file_name().into_iter();
            let entries = entries.filter_entry(|entry| meson_source(entry.path()).is_none());
            entries
                .map(|entry| Ok(entry?.path().strip_prefix(&path)?.to_owned()))
                .collect::<Result<_>>()?
        };
        files.retain(|file| {
            kind == Kind::Postgres
                || !file.extension().is_some_and(|it| PRODUCTS.iter().any(|product| it == *product))
        });
        let digest = self
            .stored(|to| archive::pack(&path, &files, to))
            .with_context(|| format!("cannot pack {}", path.display()))?;
        Ok(Source::Archive { digest, origin, commit, committed_at })
    }
}

/// The source that a build folder of Meson was set up for.
fn meson_source(folder: &Path) -> Option<PathBuf> {
    let info: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.join("meson-info/meson-info.json")).ok()?).ok()?;
    info["directories"]["source"].as_str().map(PathBuf::from)
}
