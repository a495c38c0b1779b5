//! Numbers as a reader wants them.

use pgduel_model::stats::Verdict;
pub(super) use pgduel_model::stats::percent;

const MB: f64 = 1024.0 * 1024.0;
const GB: f64 = 1024.0 * MB;

/// Three significant digits with the unit; seconds and bytes move to the unit that fits.
pub(super) fn value(value: f64, unit: &str) -> String {
    if let Some(unit) = unit.strip_suffix("/tx") {
        return self::value(value, unit) + "/tx";
    }
    let (value, unit) = match value.abs() {
        size if unit == "bytes" && size >= GB => (value / GB, "GB"),
        size if unit == "bytes" && size >= MB => (value / MB, "MB"),
        size if unit != "s" || size >= 0.9995 || size == 0.0 => (value, unit),
        size if size >= 0.000_999_5 => (value * 1e3, "ms"),
        _ => (value * 1e6, "us"),
    };
    let digits = match value.abs() {
        0.0 => "0".to_owned(),
        size if !(1e-3..1e9).contains(&size) => format!("{value:.2e}"),
        size => format!("{value:.*}", (2.0 - (size * 1.0005).log10().floor()).max(0.0) as usize),
    };
    format!("{digits} {unit}").trim_end().to_owned()
}

/// A count in full where it is whole, since its last digit may be the point.
pub(super) fn count(count: f64) -> String {
    if count.fract() == 0.0 && count.abs() < 1e15 {
        format!("{}", count + 0.0)
    } else {
        value(count, "")
    }
}

pub(super) fn verdict(verdict: Verdict, within: f64) -> String {
    if verdict == Verdict::Same && within > 0.0 {
        format!("within {}", margin(within))
    } else {
        verdict.to_string()
    }
}

/// Two decimals, and no sign on a zero.
pub(super) fn exponent(exponent: f64) -> String {
    format!("{:.2}", (exponent * 100.0).round() / 100.0 + 0.0)
}

/// A margin: `2%`, `0.5%`.
pub(super) fn margin(fraction: f64) -> String {
    format!("{}%", (fraction * 1e6).round() / 1e4)
}

/// Exact, but as short as `--set` takes it.
pub(super) fn size(number: i64) -> String {
    match number {
        _ if number != 0 && number % 1_000_000 == 0 => format!("{}M", number / 1_000_000),
        _ if number != 0 && number % 1000 == 0 => format!("{}k", number / 1000),
        _ => number.to_string(),
    }
}

/// A param's value.
pub(super) fn short(value: &pgduel_model::Value) -> String {
    value.integer().map_or_else(|| value.to_string(), size)
}

#[cfg(test)]
mod tests {
    #[test]
    fn flat_curve_has_no_sign() {
        assert_eq!([-0.004, -0.006].map(super::exponent), ["0.00", "-0.01"]);
    }

    #[test]
    fn values_keep_three_digits_across_units() {
        for (value, unit, text) in [
            (0.4601, "s", "460 ms"),
            (0.99971, "s", "1.00 s"),
            (144.04, "s", "144 s"),
            (0.000_012_34, "s", "12.3 us"),
            (9.9999, "ms", "10.0 ms"),
            (-0.25, "", "-0.250"),
            (0.0, "s", "0 s"),
            (3_670_016.0, "bytes", "3.50 MB"),
            (123_456.7, "rows", "123457 rows"),
        ] {
            assert_eq!(super::value(value, unit), text);
        }
    }
}
