//! Sizes as PostgreSQL writes them, where a kB is 1024 bytes.

const UNITS: [&str; 5] = ["B", "kB", "MB", "GB", "TB"];

/// Reads `512MB`, `1.5 GB`, `20G` and `0`.
pub fn parse(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = digits.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let letter = unit.to_ascii_uppercase().replace("IB", "B");
    let is_named =
        |name: &&str| [*name, &name[..1]].iter().any(|it| it.eq_ignore_ascii_case(&letter));
    match (number, UNITS.iter().position(is_named)) {
        (Some(number), Some(power)) => Ok((number * 1024_f64.powi(power as i32)) as u64),
        (Some(0.0), None) if unit.is_empty() => Ok(0),
        _ => {
            Err(format!("`{}` is not a size such as 500MB or 20GB", crate::limits::clip(text, 80)))
        }
    }
}

pub fn show(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let number = bytes as f64 / 1024_f64.powi(power as i32);
    format!("{number:.*} {}", usize::from(power > 0 && number < 99.95), UNITS[power])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_and_shown() {
        for (text, bytes, shown) in [
            ("0", 0, "0 B"),
            ("8kB", 8192, "8.0 kB"),
            ("512 MiB", 512 << 20, "512 MB"),
            ("1.5g", 3 << 29, "1.5 GB"),
        ] {
            assert_eq!((parse(text), show(bytes)), (Ok(bytes), shown.into()));
        }
        for text in ["", "20", "GB", "-1GB", "1 parsec", "1e3MB"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
