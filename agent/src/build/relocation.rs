//! Makes a copy of an installation find its own folders.

use crate::{account::Account, command, installation::Folders};
use anyhow::{Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};

/// These find the installation's other folders from where they really are, so a link will not do.
pub(super) const SELF_LOCATING: [&str; 5] =
    ["postgres", "initdb", "pg_config", "pg_ctl", "pg_upgrade"];

pub(super) fn ask(account: &Account, config: &Path, option: &str) -> Result<PathBuf> {
    command::output(account.command(config).arg(option)).map(PathBuf::from)
}

/// Unless the programs in `bin` find `share` by themselves, gives them the `new` folders.
pub(super) fn point_at(
    account: &Account,
    bin: &Path,
    share: &Path,
    old: &Folders,
    new: &Folders,
) -> Result<()> {
    let found = || ask(account, &bin.join("pg_config"), "--sharedir");
    if found()? != share {
        account.acting(|| repoint(bin, old, new))?;
        ensure!(
            found().is_ok_and(|found| found == new.share),
            "this installation cannot be moved, so it takes no extension. Give a source to build."
        );
    }
    Ok(())
}

/// conda's programs do not find their folders from where they are. It writes the paths into room that
/// the build has left for them, and this does the same for the copies.
fn repoint(bin: &Path, old: &Folders, new: &Folders) -> Result<()> {
    for path in SELF_LOCATING.map(|name| bin.join(name)).into_iter().filter(|path| path.exists()) {
        let (mut program, permissions) = (fs::read(&path)?, path.metadata()?.permissions());
        for folders in [[&old.share, &new.share], [&old.modules, &new.modules]] {
            let texts = folders.map(|folder| folder.as_os_str().as_encoded_bytes());
            let width = texts[0].len().max(texts[1].len()) + 1;
            let [old, new] = texts.map(|text| {
                format!("\0{}{}", String::from_utf8_lossy(text), "\0".repeat(width - text.len()))
            });
            program = regex::bytes::Regex::new(&regex::escape(&old))?
                .replace_all(&program, regex::bytes::NoExpand(new.as_bytes()))
                .into_owned();
        }
        // It may be a hard link.
        fs::remove_file(&path)?;
        fs::write(&path, program)?;
        fs::set_permissions(path, permissions)?;
    }
    Ok(())
}
