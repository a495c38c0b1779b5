//! Reads a pace. Stored jobs may name the pacer or timeshare beside the nearest of the three older methods.

use crate::plan::{Method, Pace};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
struct Stored {
    #[serde(flatten)]
    nearest: Pace,
    exact_method: Option<Method>,
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Pace, D::Error> {
    let Stored { nearest, exact_method } = Stored::deserialize(deserializer)?;
    Ok(Pace { method: exact_method.unwrap_or(nearest.method), ..nearest })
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
