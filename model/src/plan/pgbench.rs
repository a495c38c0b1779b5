//! What a step asks of pgbench.

use crate::Template;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pgbench {
    pub script: PgbenchScript,
    pub clients: u64,
    pub threads: Option<u64>,
    pub seconds: u64,
    pub protocol: String,
    /// For each client, in place of `seconds`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transactions: Option<u64>,
    /// Each is `--name` or `--name=value`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The length of the intervals whose TPS is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline_seconds: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PgbenchScript {
    Text(Template),
    Builtin(String),
    /// Each with its weight.
    Mix(Vec<(PgbenchScript, u64)>),
}

impl Pgbench {
    /// Each with its weight.
    pub fn scripts(&self) -> Vec<(&PgbenchScript, u64)> {
        match &self.script {
            PgbenchScript::Mix(all) => {
                all.iter().map(|(script, weight)| (script, *weight)).collect()
            }
            only => vec![(only, 1)],
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &Template> {
        self.scripts().into_iter().filter_map(|(script, _)| match script {
            PgbenchScript::Text(text) => Some(text),
            PgbenchScript::Builtin(_) | PgbenchScript::Mix(_) => None,
        })
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.args.iter().any(|word| word.split('=').next() == Some(name))
    }
}
