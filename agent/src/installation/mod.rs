//! A folder with `bin/postgres`, and what can be said about it.

mod inventory;

use crate::{account::Account, command, host};
use anyhow::{Context, Result};
use inventory::Inventory;
use pgduel_model::{Digest, event::Binary, limits};
use pgduel_source::Patched;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, ffi::OsString};

pub(crate) struct Installation {
    root: PathBuf,
    pub binary: Binary,
    /// Covers what initdb reads and the compile-time sizes.
    pub catalog: Digest,
    pub folders: Folders,
    /// By name: the server, its modules, and the programs and libraries that the job runs.
    pub code: BTreeMap<String, Code>,
    inventory: Inventory,
}

pub(crate) struct Code {
    pub path: PathBuf,
    pub digest: Digest,
}

pub(crate) struct Folders {
    pub share: PathBuf,
    pub modules: PathBuf,
    libraries: PathBuf,
}

impl Folders {
    pub(crate) fn map(&self, change: impl Fn(&Path) -> PathBuf) -> Self {
        let [share, modules, libraries] =
            [&self.share, &self.modules, &self.libraries].map(|folder| change(folder));
        Self { share, modules, libraries }
    }
}

impl Installation {
    /// `clients` are the programs that the job runs, which then count in the fingerprint.
    pub(crate) fn given(
        root: &Path,
        clients: &BTreeSet<String>,
        account: &Account,
    ) -> Result<Self> {
        account.acting(|| Ok(root.join("bin/postgres").metadata()?)).with_context(|| {
            let (root, user) = (root.display(), &account.name);
            format!("{root} is not an installation that {user} can run on this host")
        })?;
        let ask =
            |option| command::output(account.command(root.join("bin/pg_config")).arg(option)).ok();
        let folder = |option, guess: &str| {
            let nested = root.join(guess).join("postgresql");
            ask(option)
                .map_or(if nested.is_dir() { nested } else { root.join(guess) }, PathBuf::from)
        };
        let folders = Folders {
            share: folder("--sharedir", "share"),
            modules: folder("--pkglibdir", "lib"),
            libraries: ask("--libdir").map_or(root.join("lib"), PathBuf::from),
        };
        let mut installation = Self::inspect(root, folders, clients, account)?;
        let words = |option| {
            let text = ask(option).unwrap_or_default();
            Vec::from_iter(text.split_whitespace().map(|word| word.trim_matches('\'').to_owned()))
        };
        let some = |option, keep: fn(&str) -> bool| {
            let kept: indexmap::IndexSet<_> =
                words(option).into_iter().filter(|word| keep(word)).collect();
            limits::clip(&Vec::from_iter(kept).join(" "), 1000)
        };
        // A packager's lists are long, so only what bears on speed is kept.
        installation.binary.cflags = some("--cflags", |flag| {
            ["-O", "-m", "-flto", "-fprofile"].iter().any(|start| flag.starts_with(start))
        });
        installation.binary.configure = some("--configure", |option| {
            ["cassert", "coverage", "profiling", "llvm", "size="]
                .iter()
                .any(|part| option.starts_with("--") && option.contains(part))
        });
        let compiler = words("--cc").into_iter().next().unwrap_or_default();
        installation.binary.compiler = compiler.rsplit('/').next().unwrap_or_default().to_owned();
        Ok(installation)
    }

    /// One that pgduel has built, and so knows the folders of.
    pub(crate) fn built(
        root: &Path,
        clients: &BTreeSet<String>,
        account: &Account,
    ) -> Result<Self> {
        // As its own pg_config would give them.
        let real = root.canonicalize()?;
        let [share, modules, libraries] = ["share", "lib", "lib"].map(|name| real.join(name));
        Self::inspect(root, Folders { share, modules, libraries }, clients, account)
    }

    /// As it is in a copy of the folder `from`, which is a real path. What lies outside that stays.
    pub(crate) fn moved(&self, from: &Path, to: &Path) -> Self {
        let moved = |folder: &Path| {
            let real = folder.canonicalize().ok();
            let inner = real.as_ref().and_then(|real| real.strip_prefix(from).ok());
            inner.map_or(folder.to_owned(), |inner| to.join(inner))
        };
        let code = self.code.iter().map(|(name, Code { path, digest })| {
            let path = moved(path.parent().unwrap_or(path)).join(name);
            (name.clone(), Code { path, digest: *digest })
        });
        Self {
            root: moved(&self.root),
            binary: self.binary.clone(),
            catalog: self.catalog,
            folders: self.folders.map(moved),
            code: code.collect(),
            inventory: Inventory::default(),
        }
    }

    pub(crate) fn check_unchanged(&self, account: &Account) -> Result<()> {
        account.acting(|| self.inventory.check_unchanged())
    }

    fn inspect(
        root: &Path,
        folders: Folders,
        clients: &BTreeSet<String>,
        account: &Account,
    ) -> Result<Self> {
        let (Folders { share, modules, libraries }, mut inventory) =
            (&folders, Inventory::default());
        let version = version(root, account)?;
        let (binary, catalog, code) = account.acting(|| {
            let catalog = Digest::of_value(&[
                inventory.add(share, |name| {
                    [".bki", ".sql", ".txt", ".sample"].iter().any(|end| name.ends_with(end))
                })?,
                inventory.add(&share.join("extension"), |_| true)?,
                inventory.add(&share.join("tsearch_data"), |_| true)?,
                inventory.add(&share.join("timezonesets"), |_| true)?,
                inventory.add(&root.join("include"), |name| name.starts_with("pg_config"))?,
            ]);
            let programs = inventory.add(&root.join("bin"), |name| {
                // The folder may be /usr/bin.
                let is_postgresqls =
                    name.starts_with("pg") || name == "psql" || name.ends_with("db");
                matches!(name, "postgres" | "initdb")
                    || clients.contains(name)
                    || is_postgresqls && clients.contains(pgduel_model::plan::ANY_PROGRAM)
            })?;
            let mut loaded =
                inventory.add(modules, |name| name.ends_with(".so") || name.ends_with(".dylib"))?;
            let libpq = inventory
                .add(libraries, |name| !clients.is_empty() && name.starts_with("libpq."))?;
            let mut code = BTreeMap::new();
            for (folder, files) in
                [(&root.join("bin"), &programs), (modules, &loaded), (libraries, &libpq)]
            {
                let is_run = |name: &str| {
                    !name.ends_with(".a") && (name != "initdb" || clients.contains(name))
                };
                for (name, &digest) in files.iter().filter(|(name, _)| is_run(name)) {
                    code.insert(name.clone(), Code { path: folder.join(name), digest });
                }
            }
            loaded.extend(libpq);
            // Where the catalog's files cannot be found, only the same path proves the same catalog.
            let path = (!share.join("postgres.bki").exists()).then(|| root.to_string_lossy());
            let binary = Binary {
                version,
                binary_sha256: *programs
                    .get("postgres")
                    .context("bin/postgres cannot be listed")?,
                fingerprint: Digest::of_value(&(catalog, programs, loaded, path)),
                source_digest: None,
                compiler: String::new(),
                cflags: String::new(),
                configure: String::new(),
                extensions: Vec::new(),
                fixed_code: None,
            };
            Ok((binary, catalog, code))
        })?;
        Ok(Self { root: root.to_owned(), binary, catalog, folders, code, inventory })
    }

    pub(crate) fn major_version(&self) -> u32 {
        major(&self.binary.version)
    }

    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.root.join("bin").join(name)
    }

    /// A PATH on which its programs come first.
    pub(crate) fn search_path(&self) -> Result<OsString> {
        let others = host::search_path().unwrap_or_default();
        Ok(env::join_paths([self.program("")].into_iter().chain(env::split_paths(&others)))?)
    }
}

pub(crate) fn version(root: &Path, account: &Account) -> Result<String> {
    let banner = command::output(account.command(root.join("bin/postgres")).arg("--version"))?;
    Ok(banner.split_whitespace().nth(2).unwrap_or("unknown").to_owned())
}

/// 9 for 9.6.
pub(crate) fn major(version: &str) -> u32 {
    let digits = version.split(|c: char| !c.is_ascii_digit()).next();
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(u32::MAX)
}

/// That of what a source will build, as its configure gives it.
pub(crate) fn major_of_source(source: &Patched) -> Option<u32> {
    let configure = std::fs::read_to_string(source.base_folder().join("configure")).ok()?;
    configure.lines().find_map(|line| line.strip_prefix("PACKAGE_VERSION='")).map(major)
}
