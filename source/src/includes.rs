//! Pins the files that a psql script reads, so that they travel with it.

use crate::{Cache, expand_home};
use anyhow::{Result, ensure};
use pgduel_model::plan::{DataFile, Include};
use pgduel_model::psql::{Reference, Usage};
use pgduel_model::{decoded, limits};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// No command that names a file is longer.
const LINE_BYTES: u64 = 64 << 10;

/// A file that is not there is left to psql, since the stage may bring or make it.
pub(crate) fn find(
    cache: &Cache,
    script: &DataFile,
    path: &Path,
    start_folder: &Path,
) -> Result<Vec<Include>> {
    let folder_of = |path: &Path| path.parent().unwrap_or(path).to_owned();
    let (mut includes, mut places) = (Vec::<Include>::new(), Vec::<PathBuf>::new());
    let (mut unread, mut outputs) = (vec![(None, script.clone(), folder_of(path))], Vec::new());
    while let Some((reader, file, own_folder)) = unread.pop() {
        for Reference { usage, path: written, .. } in references(cache, &file)? {
            let folders = match usage {
                Usage::RelativeScript => vec![own_folder.clone()],
                Usage::Script | Usage::Rows => vec![folder_of(path), start_folder.to_owned()],
                Usage::Output => {
                    outputs.push(written);
                    continue;
                }
            };
            let mut candidates = folders.iter().map(|folder| folder.join(expand_home(&written)));
            let Some(found) = candidates.find(|it| it.is_file() && !outputs.contains(&written))
            else {
                continue;
            };
            let place = found.canonicalize()?;
            let index = places.iter().position(|it| *it == place).unwrap_or(places.len());
            if index == places.len() {
                let most = limits::BUNDLE_FILES;
                ensure!(index < most, "{} reads over {most} files", path.display());
                let (file, is_script) = (cache.add_data(&found)?, usage != Usage::Rows);
                unread.extend(is_script.then(|| (Some(index), file.clone(), folder_of(&found))));
                includes.push(Include { file, is_script, paths: Vec::new() });
                places.push(place);
            }
            includes[index].paths.push((reader, written));
        }
    }
    Ok(includes)
}

fn references(cache: &Cache, script: &DataFile) -> Result<Vec<Reference>> {
    let mut text = BufReader::new(decoded(cache.open_script(script)?));
    let (mut all, mut line, mut shells) = (Vec::new(), Vec::new(), String::new());
    while (&mut text).take(LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if line.trim_ascii_start().starts_with(b"\\!") {
            shells += &String::from_utf8_lossy(&line);
        }
        // A shell that names a file may make it, and an old one must not take its place.
        let is_new = |it: &Reference| !all.contains(it) && !shells.contains(&it.path);
        all.extend(Reference::within(&line).filter(is_new));
        line.clear();
    }
    Ok(all)
}
