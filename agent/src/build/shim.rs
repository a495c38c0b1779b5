//! A stand-in for the compiler, which adds counters to some files and their runtime to all that it links.

use super::{gcov::Gcov, toolchain::Recipe};
use crate::{command, host, workspace::Workspace};
use anyhow::{Context, Result, ensure};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, ffi::OsString, fs};

const RUNTIME: &str = include_str!("counters.c");

pub(super) struct Shim {
    /// Those that get counters, as the source names them.
    pub files: Vec<String>,
    /// In place of the recipe's.
    pub compiler: String,
    /// On this, the recipe's own name for its compiler leads here too.
    pub search_path: OsString,
    pub gcov: Gcov,
    script: String,
}

/// A process that has counters keeps a file here, named by its id.
pub(super) fn roll(workspace: &Workspace) -> PathBuf {
    workspace.scratch("counting")
}

impl Shim {
    pub(super) fn new(workspace: &Workspace, recipe: &Recipe, files: Vec<String>) -> Result<Self> {
        let (account, folder) = (&workspace.account, workspace.scratch("shim"));
        let (program, options) = recipe.compiler.split_once(' ').unwrap_or((&recipe.compiler, ""));
        ensure!(
            recipe.system.is_make() || !program.contains('/'),
            "under Meson, that needs the compiler's bare name on PATH, and not {program}"
        );
        let real = which::which_in(program, host::search_path(), "/")?;
        let (path, runtime) =
            (folder.join(real.file_name().unwrap_or_default()), folder.join("counters.o"));
        // A grammar's functions belong to the C file that is made of it.
        let stem = |it: &String| Some(regex::escape(Path::new(it).file_stem()?.to_str()?));
        let stems = Vec::from_iter(files.iter().filter_map(stem)).join("|");
        let filter = format!("-fprofile-filter-files=(^|/)({stems})[.][a-z]+$");
        let quoted = |word: &str| anyhow::Ok(shlex::try_quote(word)?.into_owned());
        let [real, object] = [&real, &runtime].map(|path| quoted(&path.to_string_lossy()));
        let (real, object, filter) = (real?, object?, quoted(&filter)?);
        // An optimiser would merge functions before they get their counters.
        let script = format!(
            "#!/bin/sh\ncase \" $* \" in\n  *' -c '*) set -- \"$@\" -O0 -w -fno-lto --coverage {filter} ;;\n  \
             *' -E '*) ;;\n  *' -o '* | *' @'*) set -- \"$@\" --coverage -pthread {object} ;;\nesac\nexec {real} \"$@\"\n"
        );
        workspace.remove(&folder)?;
        account.acting(|| {
            fs::create_dir(&folder)?;
            let definition = format!("#define ROLL {:?}\n", roll(workspace));
            fs::write(runtime.with_extension("c"), definition + RUNTIME)?;
            fs::write(path.with_extension("sh"), &script)?;
            Ok(fs::set_permissions(path.with_extension("sh"), fs::Permissions::from_mode(0o755))?)
        })?;
        // Copied by a child, since a file that any thread of ours has had open may be "busy".
        let prepare = format!("{} -fPIC -w -c counters.c && cp -p \"$1\" \"$2\"", recipe.compiler);
        let mut shell = account.command("/bin/sh");
        shell.args(["-c", &prepare, "sh"]).args([&path.with_extension("sh"), &path]);
        command::output(shell.current_dir(&folder).envs(recipe.environment()))?;
        let others = host::search_path().unwrap_or_default();
        Ok(Self {
            compiler: format!("{} {options}", path.display()),
            search_path: env::join_paths([folder].into_iter().chain(env::split_paths(&others)))?,
            gcov: Gcov::for_compiler(recipe, account).context("cannot find the compiler's gcov")?,
            files,
            script,
        })
    }

    /// All that it adds to a build.
    pub(super) fn key(&self) -> impl serde::Serialize {
        (&self.files, &self.script, RUNTIME)
    }
}
