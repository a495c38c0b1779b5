//! What is read off a step.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub name: String,
    pub metric: Metric,
    pub unit: String,
    pub better: Better,
    pub optional: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<Member>,
}

/// A measure's place in a suite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub suite: String,
    pub query: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    Time,
    Result,
    Notice(String),
    /// A field's name, or a path to it with dots.
    Explain(String),
    PeakMemory,
    /// As pgbench reports it.
    Tps,
    /// How much it grows during a step.
    Counter(Counter),
    /// This percentile of pgbench's transactions.
    Latency(f64),
    /// The TPS of the slowest stretch of pgbench's timeline.
    Worst,
    /// The number that this pattern captures from what a program or a shell prints.
    Output(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Counter {
    WalBytes,
    WalRecords,
    Buffers,
    Reads,
    Writes,
    TempBytes,
    Cpu,
    Instructions,
    Cycles,
    Sql(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Better {
    Lower,
    Higher,
}

impl Better {
    /// A change, with the sign that makes it positive if it is for the worse.
    pub fn loss(self, change: f64) -> f64 {
        if self == Self::Lower { change } else { -change }
    }
}

impl std::fmt::Display for Better {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(if *self == Self::Lower { "lower" } else { "higher" })
    }
}

impl Measure {
    pub fn new(name: String, metric: Metric, unit: &str) -> Self {
        Self {
            name,
            metric,
            unit: unit.to_owned(),
            better: Better::Lower,
            optional: false,
            member: None,
        }
    }

    pub fn suite(&self) -> Option<&str> {
        self.member.as_ref().map(|member| &*member.suite)
    }
}

impl Counter {
    /// Whether it is read from the server's cumulative statistics.
    pub fn is_from_statistics(&self) -> bool {
        matches!(
            self,
            Self::WalRecords | Self::Buffers | Self::Reads | Self::Writes | Self::TempBytes
        )
    }
}

impl Metric {
    /// Whether it is how long the step's own statements take.
    pub fn is_duration(&self) -> bool {
        *self == Self::Time || matches!(self, Self::Explain(_)) && !self.is_count()
    }

    /// Whether it owes nothing to the host's speed, and so is judged by its differences.
    pub fn is_count(&self) -> bool {
        match self {
            Self::Counter(counter) => !matches!(counter, Counter::Cpu | Counter::Cycles),
            Self::Explain(field) => !field.ends_with("Time") && !field.contains("Timing."),
            Self::Time
            | Self::Result
            | Self::Notice(_)
            | Self::PeakMemory
            | Self::Tps
            | Self::Latency(_)
            | Self::Worst
            | Self::Output(_) => false,
        }
    }
}
