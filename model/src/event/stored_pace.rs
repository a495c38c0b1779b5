//! A pace in a form that every coordinator can read. The first release knows only three methods, so
//! a later one travels beside the nearest of those.

use crate::plan::{Method, Pace};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    nearest: Pace,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exact_method: Option<Method>,
}

pub(super) fn serialize<S: Serializer>(pace: &Pace, serializer: S) -> Result<S::Ok, S::Error> {
    let method = match pace.method {
        Method::Alternate | Method::Interleave | Method::Lockstep => pace.method,
        Method::Pacer => Method::Alternate,
        Method::Timeshare => Method::Interleave,
    };
    let exact_method = (method != pace.method).then_some(pace.method);
    Stored { nearest: Pace { method, ..*pace }, exact_method }.serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Pace, D::Error> {
    let Stored { nearest, exact_method } = Stored::deserialize(deserializer)?;
    Ok(Pace { method: exact_method.unwrap_or(nearest.method), ..nearest })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Choice;

    #[test]
    fn later_method_is_kept_beside_one_of_the_first_release() {
        let pace = Pace { method: Method::Pacer, slice_seconds: Some(0.03), repeats_a_turn: None };
        let json = serde_json::to_value(Choice::new(pace, None, "")).unwrap();
        assert_eq!(json["pace"]["method"], "alternate");
        assert_eq!(serde_json::from_value::<Choice>(json).unwrap().pace, pace);
    }
}
