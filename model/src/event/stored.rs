//! The forms in which a pace and the kind of a round are stored.

use super::RoundKind;
use crate::plan::{Method, Pace};
use serde::{Deserialize, Deserializer, Serialize};

/// A stored job may name the pacer or timeshare beside the nearest of the three older methods.
pub(super) fn pace<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Pace, D::Error> {
    #[derive(Deserialize)]
    struct Stored {
        #[serde(flatten)]
        nearest: Pace,
        exact_method: Option<Method>,
    }
    let Stored { nearest, exact_method } = Stored::deserialize(deserializer)?;
    Ok(Pace { method: exact_method.unwrap_or(nearest.method), ..nearest })
}

#[derive(Serialize, Deserialize)]
pub(super) struct Flags {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cross_check: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_companion: bool,
}

impl From<Flags> for RoundKind {
    fn from(flags: Flags) -> Self {
        match flags {
            Flags { cross_check: true, .. } => Self::Check,
            Flags { is_companion: true, .. } => Self::Companion,
            _ => Self::Main,
        }
    }
}

impl From<RoundKind> for Flags {
    fn from(kind: RoundKind) -> Self {
        Self { cross_check: kind == RoundKind::Check, is_companion: kind == RoundKind::Companion }
    }
}

#[cfg(test)]
mod tests {
    use crate::{event::Choice, plan::Method};

    #[test]
    fn stored_exact_method_wins_over_the_nearest() {
        let stored = r#"{"pace":{"method":"alternate","exact_method":"pacer"},"cross_check":null,"reason":""}"#;
        assert_eq!(serde_json::from_str::<Choice>(stored).unwrap().pace.method, Method::Pacer);
    }
}
