//! The forms in which stages and steps are stored. A series of `track` is known by their digest, so
//! even the order of their fields must stay.

use super::workload::{Action, Auto, Expect, Shell, Stage, Step, Work, is_default};
use super::{data::DataFile, data::Script, measure::Measure, servers::Wait};
use crate::Template;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
struct StoredStage {
    number: usize,
    sql: Vec<Template>,
    #[serde(default)]
    program: Vec<Template>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shell: Option<Shell>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    script: Option<Script>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<DataFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<f64>,
    times: u64,
    bulk: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    on: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    waits: Vec<Wait>,
}

impl Serialize for Stage {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { number, work, files, timeout_seconds, times, on, waits } = self.clone();
        let (sql, script, bulk) =
            (self.sql().to_vec(), self.script().cloned(), matches!(work, Work::Bulk(_)));
        let (program, shell) = match work {
            Work::Program(words) => (words, None),
            Work::Shell(shell) => (Vec::new(), Some(shell)),
            _ => (Vec::new(), None),
        };
        StoredStage {
            number,
            sql,
            program,
            shell,
            script,
            files,
            timeout_seconds,
            times,
            bulk,
            on,
            waits,
        }
        .serialize(to)
    }
}

impl<'de> Deserialize<'de> for Stage {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let it = StoredStage::deserialize(from)?;
        let work = match (it.script, it.shell) {
            (Some(script), _) => Work::Script(script),
            (_, Some(shell)) => Work::Shell(shell),
            _ if !it.program.is_empty() => Work::Program(it.program),
            _ if it.bulk => Work::Bulk(it.sql),
            _ => Work::Sql(it.sql),
        };
        let StoredStage { number, files, timeout_seconds, times, on, waits, .. } = it;
        Ok(Self { number, work, files, timeout_seconds, times, on, waits })
    }
}

#[derive(Serialize, Deserialize)]
struct StoredStep {
    number: usize,
    sql: Vec<Template>,
    connection: Option<String>,
    repeat: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    auto: Option<Auto>,
    measure: Option<Measure>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    extras: Vec<Measure>,
    client: Option<Action>,
    expect: Option<Expect>,
    #[serde(default, skip_serializing_if = "is_default")]
    on: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    waits: Vec<Wait>,
}

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { number, action, connection, repeat, auto, measure, extras, expect, on, waits } =
            self.clone();
        let (sql, client) = (self.sql().to_vec(), self.has_client().then_some(action));
        StoredStep {
            number,
            sql,
            connection,
            repeat,
            auto,
            measure,
            extras,
            client,
            expect,
            on,
            waits,
        }
        .serialize(to)
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let StoredStep {
            number,
            sql,
            connection,
            repeat,
            auto,
            measure,
            extras,
            client,
            expect,
            on,
            waits,
        } = StoredStep::deserialize(from)?;
        let action = client.unwrap_or(Action::Sql(sql));
        Ok(Self { number, action, connection, repeat, auto, measure, extras, expect, on, waits })
    }
}
