//! A build's link commands, kept with the objects that they read.

use crate::host;
use anyhow::Result;
use pgduel_model::Digest;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// In a cached build. It has a folder for each tree that went into it.
pub(in crate::build) const OBJECTS: &str = "objects";
const LIST: &str = "pgduel-links.json";
/// Stands for the tree's path, since the objects move.
const TREE: &str = "${TREE}";

/// A line for the shell, as a build system would run it. It reads as an entry of a compilation database.
#[derive(Deserialize)]
pub(in crate::build) struct BuildCommand {
    #[serde(rename = "directory")]
    pub folder: PathBuf,
    #[serde(rename = "command")]
    pub line: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Link {
    /// Of the file that it makes.
    pub name: String,
    pub folder: PathBuf,
    /// The compiler and its options, up to the first object.
    before: Vec<String>,
    objects: Vec<String>,
    after: Vec<String>,
}

impl Link {
    /// With the file that it makes. `None` for any other command, and for one that needs a shell.
    fn parse(BuildCommand { folder, line }: &BuildCommand) -> Option<(PathBuf, Self)> {
        let mut words = shlex::split(line)?;
        let is_foreign = |word: &String| ["-c", "&&", "||", "|", ">"].contains(&&**word);
        if words.iter().any(is_foreign) || line.contains(['`', ';']) || line.contains("$(") {
            return None;
        }
        let at = words.iter().position(|word| word == "-o")?;
        let product = folder.join(words.get(at + 1)?);
        words.drain(at..at + 2);
        let is_object = |word: &String| word.ends_with(".o") && !word.starts_with('-');
        let rest = words.split_off(words.iter().position(is_object)?);
        let (objects, after) = rest.into_iter().partition(is_object);
        let name = product.file_name()?.to_str()?.to_owned();
        Some((product, Self { name, folder: folder.clone(), before: words, objects, after }))
    }

    fn words(&self) -> impl Iterator<Item = &String> {
        self.before.iter().chain(&self.objects).chain(&self.after)
    }

    fn replace(&mut self, old: &str, new: &Path) {
        for word in self.before.iter_mut().chain(&mut self.objects).chain(&mut self.after) {
            *word = word.replace(old, &new.to_string_lossy());
        }
    }

    /// The command, with `padding` in front of the objects.
    pub(super) fn shuffled(
        &self,
        random: &mut fastrand::Rng,
        padding: &Path,
        product: &Path,
    ) -> Vec<String> {
        let mut objects = self.objects.clone();
        random.shuffle(&mut objects);
        let [padding, product] = [padding, product].map(|path| path.display().to_string());
        let own = host::RELINK_OPTIONS.iter().map(|option| (*option).to_owned());
        let ending = own.chain(["-o".to_owned(), product]).collect();
        [self.before.clone(), vec![padding], objects, self.after.clone(), ending].concat()
    }
}

/// The programs and libraries in a folder.
pub(in crate::build) fn executables(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let is_executable = |entry: &walkdir::DirEntry| {
        entry.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o100 != 0)
    };
    let own = entries.filter_entry(|entry| entry.depth() != 1 || entry.file_name() != OBJECTS);
    own.flatten().filter(is_executable).map(walkdir::DirEntry::into_path)
}

fn digest(path: &Path) -> std::io::Result<Digest> {
    File::open(path).and_then(Digest::of_stream)
}

/// Adds to `installed` what it takes to link again each of its files that one of `commands` has made.
pub(in crate::build) fn keep(
    commands: &[BuildCommand],
    tree: &Path,
    installed: &Path,
    part: usize,
) -> Result<()> {
    let (typed_tree, tree) = (tree, &tree.canonicalize()?);
    let all: BTreeMap<_, _> = commands.iter().filter_map(Link::parse).collect();
    let (mut links, mut named) = (Vec::new(), BTreeSet::new());
    for file in executables(installed) {
        let mut namesakes: Vec<_> =
            all.iter().filter(|(product, _)| product.file_name() == file.file_name()).collect();
        let content = digest(&file)?;
        // Installing may change a file's paths to libraries, so its content only settles a doubt.
        if namesakes.len() > 1 {
            namesakes.retain(|(product, _)| digest(product).is_ok_and(|it| it == content));
        }
        let Some(mut link) = namesakes.first().map(|(_, link)| (*link).clone()) else { continue };
        let Ok(folder) = link.folder.canonicalize()?.strip_prefix(tree).map(Path::to_owned) else {
            continue;
        };
        let parts = link.words().flat_map(|word| word.split([',', '=', '@']));
        named.extend(parts.filter_map(|part| link.folder.join(part).canonicalize().ok()));
        link.folder = folder;
        for path in [tree, typed_tree] {
            link.replace(&path.to_string_lossy(), Path::new(TREE));
        }
        links.push((content, link));
    }
    let kept = installed.join(OBJECTS).join(part.to_string());
    for folder in links.iter().map(|(_, link)| kept.join(&link.folder)).chain([kept.clone()]) {
        fs::create_dir_all(folder)?;
    }
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        let Ok(file) = entry.path().canonicalize() else { continue };
        if file.is_file() && (may_be_read_unnamed(entry.file_name()) || named.contains(&file)) {
            let place = kept.join(entry.path().strip_prefix(tree)?);
            fs::create_dir_all(place.parent().unwrap_or(&kept))?;
            match entry.path_is_symlink() {
                true => fs::copy(file, place).map(drop)?,
                false => fs::hard_link(file, place)?,
            }
        }
    }
    Ok(fs::write(kept.join(LIST), serde_json::to_vec(&links)?)?)
}

/// `-l` finds libraries by itself, and a thin archive only refers to its objects.
fn may_be_read_unnamed(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let is_shared = name.ends_with(".so") || name.contains(".so.") || name.ends_with(".dylib");
    name.ends_with(".o") || name.ends_with(".a") || name.starts_with("lib") && is_shared
}

/// Those of a cached build, by the content of the file that each has made.
pub(super) fn read(build: &Path) -> Result<Vec<(Digest, Link)>> {
    let mut all = Vec::new();
    for entry in fs::read_dir(build.join(OBJECTS))? {
        let kept = entry?.path();
        let mut links: Vec<(Digest, Link)> = serde_json::from_slice(&fs::read(kept.join(LIST))?)?;
        for (_, link) in &mut links {
            link.folder = kept.join(&link.folder);
            link.replace(TREE, &kept);
        }
        all.extend(links);
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<(PathBuf, Link)> {
        Link::parse(&BuildCommand { folder: "/t".into(), line: line.into() })
    }

    #[test]
    fn only_the_objects_move_and_none_gets_behind_an_archive() {
        let (product, link) =
            parse("cc -o bin/x a.o b.o l.a c.o -Wl,-rpath,'$ORIGIN/a b' -lm").unwrap();
        assert_eq!(product, Path::new("/t/bin/x"));
        let order = |seed| {
            let words =
                link.shuffled(&mut fastrand::Rng::with_seed(seed), "p.c".as_ref(), &product);
            assert_eq!(words[..2], ["cc", "p.c"]);
            assert_eq!(words[5..8], ["l.a", "-Wl,-rpath,$ORIGIN/a b", "-lm"]);
            words[2..5].concat()
        };
        assert_eq!((0..100).map(order).collect::<BTreeSet<_>>().len(), 6);
    }

    #[test]
    fn other_commands_are_no_links() {
        for line in
            ["cc -c a.c -o a.o", "ar crs l.a a.o", "cd d && cc a.o -o x", "cc a.o `libs` -o x"]
        {
            assert!(parse(line).is_none(), "{line}");
        }
    }
}
