//! How a measure is taken, and what has been decided about it since.

use super::doubt::{Doubt, FailedIn};
use crate::{Cores, plan::Pace};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    #[serde(deserialize_with = "super::stored::pace")]
    pub pace: Pace,
    pub cross_check: Option<Pace>,
    /// The count that the trial has given a step that was left to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u64>,
    /// There is one for each cross-check. A job of an earlier release gets it as it is loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ruling: Option<Ruling>,
    /// How an earlier release has recorded an overrule.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub distrusts_turns: bool,
    /// Where whole arms are pinned, in the cross-check too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cores: Option<Cores>,
    pub reason: String,
    /// Why a suite's query is no longer run. Its earlier samples are the lucky ones, and do not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_in: Option<FailedIn>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
}

/// What the cross-check has decided about turns. It decides once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub is_made: bool,
    /// Plain pairs give the result.
    pub is_overruled: bool,
    /// The rows that a job of an earlier release has left out of that.
    #[serde(skip)]
    pub spared: Vec<[usize; 2]>,
    pub overrule: Option<Overrule>,
    /// The factor that brings the values from turns to their undisturbed level.
    pub scaled_by: Option<f64>,
}

/// The cross-check that overruled turns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overrule {
    pub pace: Pace,
    /// How many rounds of any kind came before the fresh ones.
    pub after_rounds: usize,
}

impl Choice {
    pub fn new(pace: Pace, cross_check: Option<Pace>, reason: &str) -> Self {
        Self {
            pace,
            cross_check,
            repeat: None,
            ruling: cross_check.map(|_| Ruling::default()),
            distrusts_turns: false,
            cores: None,
            reason: reason.to_owned(),
            failure: None,
            failed_in: None,
            doubts: Vec::new(),
        }
    }

    pub fn awaits_ruling(&self) -> bool {
        self.failure.is_none() && self.ruling.as_ref().is_some_and(|it| !it.is_made)
    }

    pub fn is_overruled(&self) -> bool {
        self.ruling.as_ref().is_some_and(|it| it.is_overruled)
    }

    pub fn overrule(&self) -> Option<Overrule> {
        self.ruling.as_ref()?.overrule
    }
}
