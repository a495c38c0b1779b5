//! The paths by which Mach-O files name their libraries.

/// Those of `install_name_tool` that free a file in bin or lib from `prefix`, given what `otool -L` lists.
pub(super) fn options(file_name: &str, listing: &str, prefix: &str) -> Vec<String> {
    let of_path = |old: &str| {
        let new = format!("@loader_path/..{}", old.strip_prefix(prefix)?);
        // A library lists itself too. `-change` passes that over, and an extension would copy it.
        Some(match old.rsplit('/').next() == Some(file_name) {
            true => vec!["-id".into(), new],
            false => vec!["-change".into(), old.into(), new],
        })
    };
    let paths = listing.lines().skip(1).filter_map(|line| line.split_whitespace().next());
    paths.filter_map(of_path).flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn library_gets_a_new_name_of_its_own_and_for_those_that_it_loads() {
        let listing = "/stage/p/lib/libecpg.6.dylib:
\t/p/lib/libecpg.6.dylib (compatibility version 6.0.0, current version 6.18.0)
\t/p/lib/libpq.5.dylib (compatibility version 5.0.0, current version 5.18.0)
\t/usr/lib/libSystem.B.dylib (compatibility version 1.0.0, current version 1351.0.0)";
        assert_eq!(
            super::options("libecpg.6.dylib", listing, "/p").join(" "),
            "-id @loader_path/../lib/libecpg.6.dylib \
             -change /p/lib/libpq.5.dylib @loader_path/../lib/libpq.5.dylib"
        );
    }
}
