//! Sizes as PostgreSQL writes them, where a kB is 1024 bytes.

/// Reads `512MB`, `1.5 GB`, `20G` and `0`. Any other number needs its unit.
pub fn parse(text: &str) -> Result<u64, String> {
    let parsed = parse_size::Config::new().with_binary().parse_size(text.trim()).ok();
    let size = parsed.filter(|size| *size == 0 || text.trim().ends_with(char::is_alphabetic));
    size.ok_or_else(|| {
        format!("`{}` is not a size such as 500MB or 20GB", crate::limits::clip(text, 80))
    })
}

pub fn show(bytes: u64) -> String {
    humansize::format_size(bytes, humansize::WINDOWS.decimal_places(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_and_shown() {
        for (text, bytes, shown) in [
            ("0", 0, "0 B"),
            ("8kB", 8192, "8 kB"),
            ("512 MiB", 512 << 20, "512 MB"),
            ("1.5g", 3 << 29, "1.5 GB"),
        ] {
            assert_eq!((parse(text), show(bytes)), (Ok(bytes), shown.into()));
        }
        for text in ["", "20", "GB", "-1GB", "1 parsec"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
