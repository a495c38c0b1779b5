//! Resolves the sources, patches and files that a spec names, each once a job.

mod installed;
mod patches;
mod sources;

use super::{Cache, archive, bundle::Piece, download, input, tree::Kind};
use anyhow::Result;
use pgduel_model::plan::{DataFile, Extension, Script, Source};
use pgduel_model::spec::{Anchor, Inputs, Patches};
use pgduel_model::without_secrets;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub struct Pinner<'a> {
    cache: &'a Cache,
    spec_folder: PathBuf,
    is_for_this_host: bool,
    pinned: HashMap<String, Source>,
    /// A pipe or a URL might not give the same twice.
    unpacked: HashMap<(String, Anchor), Vec<Piece>>,
    ranges: HashMap<String, Patches>,
    scripts: HashMap<(String, bool), Option<Script>>,
    data: HashMap<String, Vec<DataFile>>,
    has_met_meson: bool,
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
            ranges: HashMap::new(),
            scripts: HashMap::new(),
            data: HashMap::new(),
            has_met_meson: false,
            met_trouble: false,
        }
    }

    fn path(&self, text: &str, anchor: Anchor) -> PathBuf {
        match anchor {
            Anchor::Spec => self.spec_folder.join(input::expand_home(text)),
            Anchor::CommandLine => input::expand_home(text),
        }
    }

    fn blame(&mut self, error: anyhow::Error) -> String {
        self.met_trouble = download::is_network_trouble(&error) || archive::is_disk_trouble(&error);
        describe(error)
    }
}

impl Inputs for Pinner<'_> {
    fn source(&mut self, source: Option<(&str, Anchor)>) -> Result<Source, String> {
        match source {
            Some((text, anchor)) => {
                self.pin(text, anchor, Kind::Postgres).map_err(|error| self.blame(error))
            }
            None if self.is_for_this_host => Ok(Source::Installation {
                path: installed::newest().map_err(describe)?.display().to_string(),
            }),
            None => {
                Err("the job has no arm. Name the PostgreSQL to measure with --base or --arm."
                    .into())
            }
        }
    }

    fn extension(&mut self, text: &str, anchor: Anchor) -> Result<Extension, String> {
        match self.pin(text, anchor, Kind::Extension).map_err(|error| self.blame(error))? {
            Source::Archive { digest, origin, commit, .. } => {
                Ok(Extension { digest, origin, commit })
            }
            Source::Installation { .. } => {
                Err(format!("{text} is an installation; give that with --base"))
            }
        }
    }

    fn has_met_meson(&self) -> bool {
        self.has_met_meson
    }

    fn patches(&mut self, paths: &[(&str, Anchor)]) -> Result<Patches, (usize, String)> {
        self.series(paths).map_err(|(index, error)| (index, self.blame(error)))
    }

    fn sql_file(&mut self, path: &str) -> Result<String, String> {
        input::read_text(&self.path(path, Anchor::Spec)).map_err(describe)
    }

    fn sql_files(&mut self, pattern: &str) -> Result<Vec<(String, String)>, String> {
        let read = |path: PathBuf| Ok((path.display().to_string(), input::read_text(&path)?));
        let paths = input::matching(&self.spec_folder, pattern, Some("sql"));
        paths.and_then(|paths| paths.into_iter().map(read).collect()).map_err(describe)
    }

    fn script(&mut self, path: &str, always: bool) -> Result<Option<Script>, String> {
        let key = (path.to_owned(), always);
        if !self.scripts.contains_key(&key) {
            let script = self
                .cache
                .add_script(&self.path(path, Anchor::Spec), &self.spec_folder, always)
                .map_err(|error| self.blame(error))?;
            self.scripts.insert(key.clone(), script);
        }
        Ok(self.scripts[&key].clone())
    }

    fn data_files(&mut self, pattern: &str) -> Result<Vec<DataFile>, String> {
        if !self.data.contains_key(pattern) {
            let paths = input::matching(&self.spec_folder, pattern, None);
            let files = paths
                .and_then(|paths| paths.iter().map(|path| self.cache.add_data(path)).collect());
            let files = files.map_err(|error| self.blame(error))?;
            self.data.insert(pattern.to_owned(), files);
        }
        Ok(self.data[pattern].clone())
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
pub(crate) fn file_name(path: &Path) -> String {
    let named = if path.file_name().is_some() {
        path.to_owned()
    } else {
        path.canonicalize().unwrap_or_default()
    };
    named.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
