//! Resolves the sources, patches and files that a spec names, each once a job.

use super::bundle::{self, Named, Piece, Unpacker};
use super::{Cache, archive, download, git::Repository};
use crate::input;
use anyhow::{Context, Result, bail, ensure};
use pgduel_model::plan::Source;
use pgduel_model::spec::{Anchor, Inputs, Patches};
use pgduel_model::{Digest, limits, without_secrets};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each holds a folder for each installed version.
const INSTALL_PARENTS: [&str; 6] = [
    "/usr/lib/postgresql",
    "/usr",
    "/usr/local",
    "/opt/homebrew/opt",
    "/usr/local/opt",
    "/Applications/Postgres.app/Contents/Versions",
];

pub struct Pinner<'a> {
    cache: &'a Cache,
    spec_folder: PathBuf,
    is_for_this_host: bool,
    pinned: HashMap<String, Source>,
    /// A pipe or a URL might not give the same twice.
    unpacked: HashMap<(String, Anchor), Vec<Piece>>,
    /// The last error came from the network or the disk, not from what the user wrote.
    pub met_trouble: bool,
}

impl<'a> Pinner<'a> {
    /// For a job that goes to other hosts, an installation need not exist on this one.
    pub fn for_spec(cache: &'a Cache, spec_folder: &Path, is_for_this_host: bool) -> Self {
        Self {
            cache,
            spec_folder: spec_folder.to_owned(),
            is_for_this_host,
            pinned: HashMap::new(),
            unpacked: HashMap::new(),
            met_trouble: false,
        }
    }

    fn path(&self, text: &str, anchor: Anchor) -> PathBuf {
        match anchor {
            Anchor::Spec => self.spec_folder.join(input::expand_home(text)),
            Anchor::CommandLine => input::expand_home(text),
        }
    }

    fn pin(&mut self, text: &str, anchor: Anchor) -> Result<Source> {
        ensure!(!text.is_empty(), "the source is empty");
        let path = self.path(text, anchor);
        let key = if is_url(text) {
            text.to_owned()
        } else {
            std::path::absolute(&path)?.display().to_string()
        };
        if let Some(known) = self.pinned.get(&key) {
            return Ok(known.clone());
        }
        let archive =
            |digest, origin| Source::Archive { digest, origin, commit: None, committed_at: None };
        let may_be_remote = !self.is_for_this_host && text.starts_with('/');
        let source = if let Some(version) = text.strip_prefix("release:") {
            archive(
                self.remembered(text, || download::release(version, self.cache.files()))?,
                text.to_owned(),
            )
        } else if path.join("bin/postgres").is_file() {
            Source::Installation { path: key.clone() }
        } else if path.is_dir() && (path.join("configure").exists() || !may_be_remote) {
            self.folder(&path)?
        } else if path.is_file() {
            let file = File::open(&path).with_context(|| format!("cannot read {text}"))?;
            ensure!(
                file.metadata()?.len() <= limits::UPLOAD_BYTES,
                "{text} is over the limit of {}",
                limits::mib(limits::UPLOAD_BYTES)
            );
            archive(self.cache.files().add(file)?, file_name(&path))
        } else if let Some((repository, reference)) = text.rsplit_once('#') {
            self.commit(repository, reference, anchor)?
        } else if is_url(text) {
            ensure!(
                text.starts_with("http") && !text.ends_with(".git"),
                "a git URL needs a ref, as in {}#master",
                without_secrets(text)
            );
            log::info!("fetching {}", without_secrets(text));
            archive(download::file(text, self.cache.files())?, without_secrets(text))
        } else if may_be_remote {
            log::info!(
                "{text} is no source here, so it is taken for an installation on the agents"
            );
            Source::Installation { path: key.clone() }
        } else {
            bail!(
                "{} does not exist. A source is an installation, a source folder, REPO#REF, a tarball or release:VERSION.",
                path.display()
            );
        };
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

    fn commit(&self, location: &str, reference: &str, anchor: Anchor) -> Result<Source> {
        let path = self.path(location, anchor);
        let (repository, name, commit) = if is_url(location) {
            let name = without_secrets(location);
            log::info!("asking {name} for {reference}");
            let repository = Repository::private(
                &self.cache.root.join("git").join(Digest::of(location).short()),
            )?;
            let commit = repository.fetch(location, reference);
            (repository, name, commit)
        } else {
            let repository = Repository::at(&path).with_context(|| {
                format!("{} is not the top of a git repository", path.display())
            })?;
            let commit = repository.commit(reference);
            (repository, file_name(&path), commit)
        };
        let commit = commit.with_context(|| format!("cannot find `{reference}` in {name}"))?;
        let pack = |to: &mut dyn Write| {
            let mut compressed = archive::compress(to);
            repository.archive(&commit, &mut compressed)?;
            Ok(compressed.try_finish()?)
        };
        let digest = self.remembered(&format!("commit {commit}"), || self.stored(pack))?;
        let (origin, committed_at) = (format!("{name}#{reference}"), repository.date(&commit));
        Ok(Source::Archive { digest, origin, commit: Some(commit), committed_at })
    }

    fn folder(&self, path: &Path) -> Result<Source> {
        ensure!(
            path.join("configure").is_file() && path.join("src/backend").is_dir(),
            "{} is neither an installation (it has no bin/postgres) nor PostgreSQL's source (configure and src/backend)",
            path.display()
        );
        let path = path.canonicalize()?;
        let (mut origin, mut commit, mut committed_at) = (file_name(&path), None, None);
        let files = if let Some(checkout) = Repository::at(&path) {
            commit = checkout.commit("HEAD").ok();
            committed_at = commit.as_ref().and_then(|commit| checkout.date(commit));
            if checkout.is_dirty()? {
                origin.push_str(" with uncommitted changes");
            }
            checkout.files(&path)?
        } else if path.join("config.status").exists() {
            // It has been built in. PostgreSQL's .gitignore files know the products.
            Repository::private(&self.cache.root.join("git/empty"))?.files(&path)?
        } else {
            let entries = walkdir::WalkDir::new(&path).sort_by_file_name().into_iter();
            entries
                .map(|entry| Ok(entry?.path().strip_prefix(&path)?.to_owned()))
                .collect::<Result<_>>()?
        };
        let digest = self
            .stored(|to| archive::pack(&path, &files, to))
            .with_context(|| format!("cannot pack {}", path.display()))?;
        Ok(Source::Archive { digest, origin, commit, committed_at })
    }

    fn newest_installation(&self) -> Result<Source> {
        ensure!(
            self.is_for_this_host,
            "the job has no arm. Name the PostgreSQL to measure with --base or --arm."
        );
        let versions = INSTALL_PARENTS
            .iter()
            .filter_map(|parent| fs::read_dir(parent).ok())
            .flatten()
            .flatten();
        let on_path = which::which_all("postgres").into_iter().flatten();
        // Through the program, since a folder such as /usr/local/bin may hold only links to some.
        let programs = versions.map(|entry| entry.path().join("bin/postgres")).chain(on_path);
        let roots = programs.filter_map(|program| {
            Some(program.canonicalize().ok()?.parent()?.parent()?.to_owned())
        });
        let candidates = roots.filter(|root| root.join("bin/initdb").is_file());
        let with_version = candidates.filter_map(|root| {
            let banner = Command::new(root.join("bin/postgres")).arg("--version").output().ok()?;
            let line = String::from_utf8_lossy(&banner.stdout);
            let numbers = line.split_whitespace().nth(2)?.split(|c: char| !c.is_ascii_digit());
            Some((numbers.map_while(|number| number.parse::<u32>().ok()).collect::<Vec<_>>(), root))
        });
        let (_, root) = with_version
            .max()
            .context("no installed PostgreSQL was found. Name one, or a source, with --base.")?;
        Ok(Source::Installation { path: root.display().to_string() })
    }

    fn patch(&mut self, text: &str, anchor: Anchor) -> Result<Named> {
        let numbered =
            text.rsplit_once('#').and_then(|(file, part)| Some((file, Some(part.parse().ok()?))));
        let (file, pick) =
            numbered.filter(|_| !self.path(text, anchor).exists()).unwrap_or((text, None));
        let (path, key) = (self.path(file, anchor), (file.to_owned(), anchor));
        let name = match is_url(file) {
            true => file_name(Path::new(
                without_secrets(file).split(['?', '#']).next().unwrap_or_default(),
            )),
            false => file_name(&path),
        };
        if !self.unpacked.contains_key(&key) {
            let pieces = if is_url(file) {
                log::info!("fetching {}", without_secrets(file));
                Unpacker::of_bytes(&name, download::bytes(file, limits::PATCH_BYTES)?)
            } else if path.is_dir() {
                Unpacker::of_folder(&name, &path)
            } else {
                Unpacker::of_bytes(&name, input::read_limited(&path, limits::PATCH_BYTES)?)
            };
            self.unpacked.insert(key.clone(), pieces.with_context(|| format!("patch {name}"))?);
        }
        Ok(Named { name, pieces: self.unpacked[&key].clone(), pick })
    }

    fn blame(&mut self, error: anyhow::Error) -> String {
        self.met_trouble = download::is_network_trouble(&error) || archive::is_disk_trouble(&error);
        describe(error)
    }
}

impl Inputs for Pinner<'_> {
    fn source(&mut self, source: Option<(&str, Anchor)>) -> Result<Source, String> {
        match source {
            Some((text, anchor)) => self.pin(text, anchor).map_err(|error| self.blame(error)),
            None => self.newest_installation().map_err(describe),
        }
    }

    fn patches(&mut self, paths: &[(&str, Anchor)]) -> Result<Patches, (usize, String)> {
        // A glob brings a quilt `series` along with its patches, and it alone says which count.
        let quilts: Vec<_> = (paths.iter())
            .map(|(path, anchor)| self.path(path, *anchor))
            .filter(|path| bundle::is_series_file(path))
            .collect();
        let (mut list, mut places) = (Vec::new(), Vec::new());
        for (index, (text, anchor)) in paths.iter().enumerate() {
            let path = self.path(text, *anchor);
            let named = match quilts.iter().find(|quilt| quilt.parent() == path.parent()) {
                Some(quilt) if *quilt != path => continue,
                Some(_) => self.patch(&format!("{}.", text.trim_end_matches("series")), *anchor),
                None => self.patch(text, *anchor),
            };
            list.push(named.map_err(|error| (index, self.blame(error)))?);
            places.push(index);
        }
        let (patches, texts) =
            bundle::select(&list).map_err(|(item, cause)| (places[item], cause))?;
        for text in texts {
            self.cache
                .files()
                .add(&text[..])
                .context("cannot keep a patch")
                .map_err(|error| (0, self.blame(error)))?;
        }
        Ok(patches)
    }

    fn sql_file(&mut self, path: &str) -> Result<String, String> {
        input::read_text(&self.path(path, Anchor::Spec)).map_err(describe)
    }

    fn sql_files(&mut self, pattern: &str) -> Result<Vec<(String, String)>, String> {
        let read = |path: PathBuf| Ok((path.display().to_string(), input::read_text(&path)?));
        let paths = input::matching(&self.spec_folder, pattern, Some("sql"));
        paths.and_then(|paths| paths.into_iter().map(read).collect()).map_err(describe)
    }
}

fn describe(error: anyhow::Error) -> String {
    without_secrets(&format!("{error:#}"))
}

/// Also git's `user@host:path`.
fn is_url(text: &str) -> bool {
    text.split_once(':').is_some_and(|(start, rest)| {
        !start.contains('/') && (rest.starts_with("//") || start.contains('@'))
    })
}

/// The last part alone, since the rest means nothing to a report's readers.
fn file_name(path: &Path) -> String {
    let named = if path.file_name().is_some() {
        path.to_owned()
    } else {
        path.canonicalize().unwrap_or_default()
    };
    named.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
