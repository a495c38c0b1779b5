//! Where build tools are looked for. Homebrew keeps some off every default path, and launchd's PATH
//! lacks Homebrew altogether.

use super::HOMEBREW_PREFIXES;
use std::path::Path;
use std::{env, ffi::OsString};

/// The system's own are too old for some sources.
const PREFERRED_KEGS: [&str; 2] = ["opt/bison/bin", "opt/flex/bin"];

fn homebrew() -> Option<&'static Path> {
    HOMEBREW_PREFIXES.iter().map(Path::new).find(|prefix| prefix.join("bin/brew").exists())
}

pub(crate) fn search_path() -> Option<OsString> {
    with_homebrew(env::var_os("PATH")?, homebrew())
}

fn with_homebrew(path: OsString, prefix: Option<&Path>) -> Option<OsString> {
    let Some(prefix) = prefix else { return Some(path) };
    let kegs = PREFERRED_KEGS.map(|keg| prefix.join(keg));
    env::join_paths(kegs.into_iter().chain(env::split_paths(&path)).chain([prefix.join("bin")]))
        .ok()
}

pub(crate) fn has_program(name: &str) -> bool {
    which::which_in(name, search_path(), ".").is_ok()
}

pub(crate) fn pkg_config_path() -> Option<String> {
    with_icu(env::var("PKG_CONFIG_PATH").ok(), homebrew())
}

/// By the path that has its version, so that an upgrade, which removes the old library, renews the builds.
fn with_icu(given: Option<String>, prefix: Option<&Path>) -> Option<String> {
    let icu = prefix.and_then(|prefix| prefix.join("opt/icu4c/lib/pkgconfig").canonicalize().ok());
    given.into_iter().chain(icu.map(|icu| icu.display().to_string())).reduce(|a, b| a + ":" + &b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kegs_come_before_the_system_and_the_rest_of_homebrew_after_it() {
        assert_eq!(
            with_homebrew("/usr/bin:/bin".into(), Some(Path::new("/h"))).unwrap(),
            "/h/opt/bison/bin:/h/opt/flex/bin:/usr/bin:/bin:/h/bin"
        );
    }

    #[test]
    fn icu_is_named_by_its_version_after_what_the_user_gave() {
        let folder = tempfile::tempdir().unwrap();
        let prefix = folder.path().canonicalize().unwrap();
        assert_eq!(with_icu(None, Some(&prefix)), None);
        let keg = prefix.join("Cellar/icu4c@77/77.1");
        for made in [keg.join("lib/pkgconfig"), prefix.join("opt")] {
            std::fs::create_dir_all(made).unwrap();
        }
        std::os::unix::fs::symlink(&keg, prefix.join("opt/icu4c")).unwrap();
        assert_eq!(
            with_icu(Some("/mine".into()), Some(&prefix)).unwrap(),
            format!("/mine:{}/lib/pkgconfig", keg.display())
        );
    }
}
