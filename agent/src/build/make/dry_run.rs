//! Asks make how it has linked what it has installed.

use super::staleness::outdate;
use crate::build::layouts::links::{BuildCommand, executables};
use crate::{build::site::Site, files};
use anyhow::Result;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// `makes` are the commands that have built the tree. Among what they would do again are all the links.
pub(in crate::build) fn commands(
    site: &Site,
    installed: &Path,
    makes: impl IntoIterator<Item = Command>,
) -> Result<Vec<BuildCommand>> {
    let (workspace, log) = (site.workspace, site.workspace.new_log("links"));
    let products = workspace.account.acting(|| {
        let name = |path: &PathBuf| path.file_name().map(ToOwned::to_owned);
        let names: BTreeSet<_> = executables(installed).map(|path| name(&path)).collect();
        let mut products = Vec::new();
        for path in executables(site.tree).filter(|path| names.contains(&name(path))) {
            let time = files::modified(&path)?;
            outdate(&path)?;
            products.push((path, time));
        }
        Ok(products)
    })?;
    for mut make in makes {
        make.args(["--dry-run", "--keep-going", "--print-directory"]);
        // Some makefiles fail in a dry run. What they do not show keeps its one layout.
        workspace.run(&mut make, &log, || ())?;
    }
    let redate =
        || Ok(products.iter().try_for_each(|(it, time)| files::set_modified(it, *time))?);
    workspace.account.acting(redate)?;
    Ok(parse(&String::from_utf8_lossy(&fs::read(log)?)))
}

fn parse(output: &str) -> Vec<BuildCommand> {
    let (mut folders, mut commands) = (Vec::new(), Vec::new());
    for line in output.replace("\\\n", "").lines() {
        if let Some((_, quoted)) = line.split_once(": Entering directory ") {
            folders.push(PathBuf::from(quoted.trim_matches(['`', '\''])));
        } else if line.contains(": Leaving directory ") {
            folders.pop();
        } else if let Some(folder) = folders.last() {
            commands.push(BuildCommand { folder: folder.clone(), line: line.to_owned() });
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    #[test]
    fn command_belongs_to_the_folder_that_make_is_in() {
        let output = "make: Entering directory '/t'\nmake[1]: Entering directory `/t/a b'\ncc \\\n x.o\n\
                      make[1]: Leaving directory `/t/a b'\ncc y.o\nmake: Leaving directory '/t'\n";
        let commands = super::parse(output);
        let found: Vec<_> =
            commands.iter().map(|it| (it.folder.to_str().unwrap(), &*it.line)).collect();
        assert_eq!(found, [("/t/a b", "cc  x.o"), ("/t", "cc y.o")]);
    }
}
