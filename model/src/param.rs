use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The value of a param or a var.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

/// Values by name, in the spec's order.
pub type Params = IndexMap<String, Value>;

impl Value {
    pub fn integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            _ => None,
        }
    }

    /// Reads text from the command line as a value of this one's type.
    pub(crate) fn parse_like(&self, text: &str) -> Result<Self, &'static str> {
        match self {
            Self::Bool(_) => text.parse().map(Self::Bool).map_err(|_| "true or false"),
            Self::Integer(_) => parse_integer(text)
                .map(Self::Integer)
                .ok_or("an integer, such as 20000, 20_000, 20k or 1M"),
            Self::Float(_) => (text.parse().ok())
                .filter(|number: &f64| number.is_finite())
                .map(Self::Float)
                .ok_or("a number"),
            Self::Text(_) => Ok(Self::Text(text.to_owned())),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            // Keeps the point in 2.0, without which SQL would divide as integers.
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(value) => value.fmt(f),
        }
    }
}

/// `tables=20000, catalog=clean`
pub fn describe_params(params: &Params) -> String {
    let pairs: Vec<_> = params.iter().map(|(k, v)| format!("{k}={v}")).collect();
    pairs.join(", ")
}

/// Reads `20000`, `20_000`, `20k` and `1.5M`.
pub(crate) fn parse_integer(text: &str) -> Option<i64> {
    let text = text.trim().replace('_', "");
    let (digits, zeros) = match text.strip_suffix(['k', 'K']) {
        Some(digits) => (digits, 3),
        None => text.strip_suffix('M').map_or((&*text, 0), |digits| (digits, 6)),
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if !whole.ends_with(|c: char| c.is_ascii_digit()) || fraction.len() > zeros {
        return None;
    }
    format!("{whole}{fraction:0<zeros$}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::parse_integer;

    #[test]
    fn integers_take_suffixes_and_underscores() {
        let good = [
            ("20k", 20_000),
            ("1M", 1_000_000),
            ("2.5M", 2_500_000),
            ("20_000", 20_000),
            ("-3", -3),
        ];
        for (text, number) in good {
            assert_eq!(parse_integer(text), Some(number), "{text}");
        }
        for text in ["", "k", "-k", "1.5", "20.000", "1.2345k", "1m", "9999999999999999M"] {
            assert_eq!(parse_integer(text), None, "{text}");
        }
    }
}
