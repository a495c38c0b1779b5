//! From a list of files, URLs and ranges of commits to patches in the cache.

use super::{Pinner, file_name, is_url};
use crate::bundle::{self, Named, Unpacker};
use crate::{branch, download, git::Repository, input};
use anyhow::{Context, Result, ensure};
use pgduel_model::spec::{Anchor, Patches};
use pgduel_model::{limits, without_secrets};
use std::io::{self, IsTerminal};
use std::path::Path;

const CFBOT: &str = "https://github.com/postgresql-cfbot/postgresql.git";
/// Enough for a long series, without all of PostgreSQL's history.
const CFBOT_DEPTH: u32 = 120;

/// With the index of the item that is at fault.
type Outcome = Result<Patches, (usize, anyhow::Error)>;

impl Pinner<'_> {
    /// The newest of the bases that cfbot has used for these entries, as a SOURCE, and each one's
    /// patch. An entry's base and patch come from one fetch, since cfbot force-pushes.
    pub fn commitfest(&mut self, entries: &[u32]) -> Result<(String, Vec<String>), String> {
        self.pin_entries(entries).map_err(|error| self.blame(error))
    }

    fn pin_entries(&mut self, entries: &[u32]) -> Result<(String, Vec<String>)> {
        let location = std::env::var("PGDUEL_CFBOT").unwrap_or_else(|_| CFBOT.into());
        let (mut bases, mut ranges, mut fetched) = (Vec::new(), Vec::new(), None);
        for entry in entries {
            let branch = format!("cf/{entry}");
            let (repository, name, [tip]) =
                self.resolve(Some(&location), [&branch], Anchor::CommandLine, Some(CFBOT_DEPTH))?;
            // If the patches added no commit, cfbot pushes master as it is.
            let subject = repository.subject(&tip)?;
            ensure!(
                subject.starts_with(&format!("[CF {entry}]"))
                    && repository.commit(&format!("{tip}^2")).is_ok(),
                "{branch} holds no patch of that entry: it ends in {tip:.10} ({}), which is no merge of cfbot's with a subject that starts with `[CF {entry}]`. Take the patch from its mail, and give it with --base and --patch.",
                limits::clip(&subject, limits::TITLE_BYTES)
            );
            let parent = repository.commit(&format!("{tip}~1"))?;
            let range = format!("{location}#{branch}~1..{branch}");
            let patches = branch::patches(self.cache, &repository, &branch, [&parent, &tip])?;
            self.ranges.insert(range.clone(), patches);
            ranges.push(range);
            bases.push(parent);
            fetched = Some((repository, name));
        }
        let (repository, name) = fetched.context("name an entry")?;
        let newest = repository.newest(&bases)?;
        let entry = entries[bases.iter().position(|base| *base == newest).unwrap_or(0)];
        let source = self.commit(&repository, format!("{name}#cf/{entry}~1"), newest)?;
        let base = format!("{location}#cf/{entry}~1");
        self.pinned.insert(self.source_key(&base, Anchor::CommandLine)?, source);
        Ok((base, ranges))
    }

    pub(super) fn series(&mut self, items: &[(&str, Anchor)]) -> Outcome {
        let is_range = |(text, anchor): &(&str, Anchor)| {
            branch::parse(text).is_some()
                && !self.path(text, *anchor).exists()
                && (!is_url(text) || text.contains('#'))
        };
        let chunks: Vec<_> = items
            .chunk_by(|a, b| !is_range(a) && !is_range(b))
            .map(|chunk| (is_range(&chunk[0]), chunk))
            .collect();
        let (mut all, mut before) = (Patches::default(), 0);
        for (is_range, chunk) in chunks {
            let more = if is_range {
                self.range(chunk[0]).map_err(|error| (0, error))
            } else {
                self.files(chunk)
            };
            all.extend(more.map_err(|(index, error)| (before + index, error))?);
            before += chunk.len();
        }
        Ok(all)
    }

    fn range(&mut self, (text, anchor): (&str, Anchor)) -> Result<Patches> {
        if !self.ranges.contains_key(text) {
            let (location, ends) = branch::parse(text).context("it is no range")?;
            ensure!(
                !ends[1].starts_with('.'),
                "{text}: a range has two dots, as in master..BRANCH"
            );
            let (repository, _, [from, to]) = self.resolve(location, ends, anchor, None)?;
            let patches = branch::patches(self.cache, &repository, &ends.join(".."), [&from, &to])?;
            self.ranges.insert(text.to_owned(), patches);
        }
        Ok(self.ranges[text].clone())
    }

    fn files(&mut self, paths: &[(&str, Anchor)]) -> Outcome {
        // A glob brings a quilt `series` along with its patches, and it alone says which count.
        let quilts: Vec<_> = paths
            .iter()
            .map(|(path, anchor)| self.path(path, *anchor))
            .filter(|path| bundle::is_series_file(path))
            .collect();
        let (mut list, mut places) = (Vec::new(), Vec::new());
        for (index, (text, anchor)) in paths.iter().enumerate() {
            let path = self.path(text, *anchor);
            let named = match quilts.iter().find(|quilt| quilt.parent() == path.parent()) {
                Some(quilt) if *quilt != path => continue,
                Some(_) => self.file(&format!("{}.", text.trim_end_matches("series")), *anchor),
                None => self.file(text, *anchor),
            };
            list.push(named.map_err(|error| (index, error))?);
            places.push(index);
        }
        let (patches, texts) = bundle::select(&list)
            .map_err(|(item, cause)| (places[item], anyhow::Error::msg(cause)))?;
        for text in texts {
            let kept = self.cache.files().add(&text[..]).context("cannot keep a patch");
            kept.map_err(|error| (0, error))?;
        }
        Ok(patches)
    }

    fn file(&mut self, text: &str, anchor: Anchor) -> Result<Named> {
        let numbered =
            text.rsplit_once('#').and_then(|(file, part)| Some((file, Some(part.parse().ok()?))));
        let (file, pick) =
            numbered.filter(|_| !self.path(text, anchor).exists()).unwrap_or((text, None));
        let (path, key) = (self.path(file, anchor), (file.to_owned(), anchor));
        let is_stdin = file == "-" && anchor == Anchor::CommandLine && !path.exists();
        let name = match is_url(file) {
            true => file_name(Path::new(
                without_secrets(file).split(['?', '#']).next().unwrap_or_default(),
            )),
            false if is_stdin => "stdin".into(),
            false => file_name(&path),
        };
        if !self.unpacked.contains_key(&key) {
            let pieces = if is_url(file) {
                log::info!("fetching {}", without_secrets(file));
                Unpacker::of_bytes(&name, download::bytes(file, limits::PATCH_BYTES)?)
            } else if is_stdin {
                ensure!(
                    !io::stdin().is_terminal(),
                    "`-` reads the patches from a pipe, and there is none"
                );
                let bytes = input::take_limited(io::stdin(), limits::PATCH_BYTES, &name)?;
                Unpacker::of_bytes(&name, bytes)
            } else if path.is_dir() {
                Unpacker::of_folder(&name, &path)
            } else {
                let is_branch = !path.exists()
                    && Repository::here()
                        .is_some_and(|(checkout, _)| checkout.commit(file).is_ok());
                ensure!(
                    !is_branch,
                    "{file} is a ref, not a file. Give its commits as a range, such as master..{file}"
                );
                Unpacker::of_bytes(&name, input::read_limited(&path, limits::PATCH_BYTES)?)
            };
            self.unpacked.insert(key.clone(), pieces.with_context(|| format!("patch {name}"))?);
        }
        Ok(Named { name, pieces: self.unpacked[&key].clone(), pick })
    }
}
