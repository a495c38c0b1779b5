//! An unpacked source, which is never changed, and an arm's changes on top of it.

use anyhow::{Context, Result, ensure};
use pgduel_model::{Digest, event::Warning};
use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Every file's hash, by its path.
pub type Manifest = BTreeMap<String, Digest>;

/// What a source must be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Postgres,
    Extension,
}

impl Kind {
    pub(super) fn is_in(self, folder: &Path) -> bool {
        match self {
            Self::Postgres => {
                folder.join("configure").is_file() && folder.join("src/backend").is_dir()
            }
            Self::Extension => {
                !Self::Postgres.is_in(folder)
                    && ["Makefile", "GNUmakefile", "makefile"]
                        .iter()
                        .any(|it| folder.join(it).is_file())
            }
        }
    }

    /// Continues "the source ...".
    pub(super) fn refusal(self) -> &'static str {
        match self {
            Self::Postgres => "is not PostgreSQL's source: it has no configure and src/backend",
            Self::Extension => "is no extension's source: it needs a Makefile for PGXS",
        }
    }
}

/// Turns `folder/unpacked` into `folder/tree` and its manifest. Errors continue "the source ...".
pub(super) fn adopt(folder: &Path, kind: Kind) -> Result<()> {
    let unpacked = folder.join("unpacked");
    let is_source = |path: &PathBuf| kind.is_in(path);
    let inner = fs::read_dir(&unpacked)?
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let found =
        std::iter::once(unpacked.clone()).chain(inner.map(|entry| entry.path())).find(is_source);
    let found = found.context(kind.refusal())?;
    // Its objects might be reused though they were compiled with other flags.
    ensure!(
        kind == Kind::Extension || !found.join("config.status").exists(),
        "has been built in. Run `make distclean` there first."
    );
    let root = folder.join("tree");
    fs::rename(found, &root)?;
    if unpacked.exists() {
        fs::remove_dir_all(&unpacked)?;
    }

    let mut manifest = Manifest::new();
    for entry in walkdir::WalkDir::new(&root) {
        let entry = entry?;
        let digest = match entry.file_type() {
            kind if kind.is_dir() => continue,
            kind if kind.is_symlink() => {
                Digest::of_value(&("link", fs::read_link(entry.path())?.to_string_lossy()))
            }
            _ => Digest::of_stream(fs::File::open(entry.path())?)?,
        };
        manifest.insert(entry.path().strip_prefix(&root)?.to_string_lossy().into_owned(), digest);
    }
    fs::write(folder.join("manifest.json"), serde_json::to_vec(&manifest)?)?;
    Ok(fs::set_permissions(folder, Permissions::from_mode(0o755))?)
}

/// An arm's source.
pub struct Patched {
    root: PathBuf,
    base: Manifest,
    /// The new content of each file that differs from the base; `None` if it was deleted.
    changes: BTreeMap<String, Option<Vec<u8>>>,
    pub(super) warnings: Vec<Warning>,
}

impl Patched {
    /// A folder that was adopted, as yet without changes.
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(folder.join("manifest.json"))?)?);
        let base = read().with_context(|| format!("{} is damaged; remove it", folder.display()))?;
        Ok(Self { root: folder.join("tree"), base, changes: BTreeMap::new(), warnings: Vec::new() })
    }

    /// Depends on the files' paths and content alone.
    pub fn digest(&self) -> Digest {
        Digest::of_value(&self.manifest())
    }

    pub fn changed_files(&self) -> Vec<&str> {
        self.changes.keys().map(String::as_str).collect()
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub fn has_base_of(&self, other: &Self) -> bool {
        self.base == other.base
    }

    pub fn manifest(&self) -> Manifest {
        let mut manifest = self.base.clone();
        for (path, content) in &self.changes {
            match content {
                Some(content) => manifest.insert(path.clone(), Digest::of(content)),
                None => manifest.remove(path),
            };
        }
        manifest
    }

    /// The paths whose content differs between this source and a manifest.
    pub fn differences(&self, other: &Manifest) -> Vec<String> {
        let own = self.manifest();
        let changed = own
            .iter()
            .filter(|(path, digest)| other.get(*path) != Some(digest))
            .map(|(path, _)| path);
        changed.chain(other.keys().filter(|path| !own.contains_key(*path))).cloned().collect()
    }

    pub fn has(&self, path: &str) -> bool {
        self.changes.get(path).map_or_else(|| self.base.contains_key(path), Option::is_some)
    }

    pub(super) fn has_top_level(&self, name: &str) -> bool {
        self.root.join(name).symlink_metadata().is_ok()
    }

    /// A link could lead out of the tree, and a file cannot hold another.
    pub(super) fn is_writable(&self, path: &str) -> bool {
        let is_blocked = |part: &Path| {
            self.root.join(part).is_symlink()
                || part != Path::new(path) && self.has(&part.to_string_lossy())
        };
        !Path::new(path).ancestors().any(is_blocked) && !self.root.join(path).is_dir()
    }

    pub(super) fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match self.changes.get(path) {
            Some(content) => Ok(content.clone()),
            None if self.has(path) => Ok(Some(fs::read(self.root.join(path))?)),
            None => Ok(None),
        }
    }

    pub(super) fn write(&mut self, path: &str, content: Option<Vec<u8>>) {
        if content.as_ref().map(Digest::of).as_ref() == self.base.get(path) {
            self.changes.remove(path);
        } else {
            self.changes.insert(path.to_owned(), content);
        }
    }

    /// The source without its patches.
    pub fn base_folder(&self) -> &Path {
        &self.root
    }

    /// Brings these paths of a laid-out tree up to date, with the current time so that make notices.
    pub fn update(&self, tree: &Path, paths: &[impl AsRef<str>]) -> Result<()> {
        for path in paths.iter().map(AsRef::as_ref) {
            let target = tree.join(path);
            let Some(content) = self.read(path)? else {
                fs::remove_file(target)?;
                continue;
            };
            fs::create_dir_all(target.parent().unwrap_or(tree))?;
            let is_new_script = !target.exists() && content.starts_with(b"#!");
            fs::write(&target, content)?;
            if is_new_script {
                fs::set_permissions(target, Permissions::from_mode(0o755))?;
            }
        }
        Ok(())
    }
}
