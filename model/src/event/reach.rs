//! Which of an arm's changed code each measured step has run.

use serde::{Deserialize, Serialize};

/// A point with many measures gives several for one arm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    pub arm: usize,
    /// `None` where the steps were only tried.
    pub changed: Option<ChangedCode>,
    pub measures: Vec<Tally>,
}

/// Against the baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedCode {
    /// Those that the compiler counts.
    pub lines: u64,
    pub functions: Vec<Function>,
    /// The files with a change that has no lines to count, such as that of a type.
    pub uncounted: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    pub file: String,
    pub name: String,
}

/// Counts are for one repeat.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// An index into the point's measures.
    pub measure: usize,
    pub repeats: u64,
    /// Of one repeat, with the counting.
    pub seconds: f64,
    /// Of the steps that are not measured, since the last one that is.
    pub seconds_before: f64,
    pub lines_run: u64,
    /// How often the busiest changed line ran.
    pub most_runs: f64,
    /// Of all lines of the changed files.
    pub runs_nearby: f64,
    /// Only those that ran.
    pub functions: Vec<Calls>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    /// An index into the changed functions.
    pub function: usize,
    pub calls: f64,
    /// Of its changed lines together. One without any that are counted has its calls here.
    pub runs: f64,
}

impl ChangedCode {
    /// Whether only comments, tests or documents differ.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Tally {
    pub fn has_called(&self) -> bool {
        self.lines_run > 0 || !self.functions.is_empty()
    }

    /// Also within the functions that it has called.
    pub fn has_reached(&self) -> bool {
        self.lines_run > 0 || self.functions.iter().any(|it| it.runs > 0.0)
    }
}
