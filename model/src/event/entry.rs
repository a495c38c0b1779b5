//! The unit that is sent, stored and exported. One from a later pgduel passes through unchanged.

use super::{Event, Outcome, Seconds};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Value, value::RawValue};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Seconds since 1970, by the agent's clock.
    pub at: u64,
    /// The attempt's time so far.
    pub spent: Seconds,
    pub event: Event,
    /// With the end of an attempt that went wrong.
    pub fault: Option<Fault>,
    /// With a fault: the arms in which it arose. Earlier releases did not say.
    pub arms: Option<Vec<usize>>,
    /// The JSON that it was read from, where the fields above would not give the same again.
    pub verbatim: Option<String>,
}

/// An entry with its place in a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filed<T = Entry> {
    pub task: u32,
    pub attempt: u32,
    pub sequence: u64,
    pub entry: T,
}

/// Whose an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// It would come again on any host.
    Job,
    /// Another host may well succeed.
    Host,
    /// It may be gone at the next attempt.
    Transient,
}

#[derive(Serialize, Deserialize)]
struct Fields<Event, Fault> {
    at: u64,
    spent: Seconds,
    event: Event,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<Fault>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    arms: Option<Vec<usize>>,
}

impl Entry {
    pub fn new(at: u64, spent: Seconds, event: Event) -> Self {
        Self { at, spent, event, fault: None, arms: None, verbatim: None }
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { at, spent, event, fault, arms, verbatim } = self;
        match verbatim {
            None => Fields { at: *at, spent: *spent, event, fault: *fault, arms: arms.clone() }
                .serialize(to),
            Some(json) => {
                serde_json::from_str::<&RawValue>(json).map_err(ser::Error::custom)?.serialize(to)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(from)?;
        let Fields::<&RawValue, Value> { at, spent, event, fault, arms } =
            serde_json::from_str(raw.get()).map_err(de::Error::custom)?;
        let event = serde_json::from_str(event.get()).unwrap_or_else(|_| unknown(event));
        let fault = fault.and_then(|fault| Fault::deserialize(fault).ok());
        let known = Self { fault, arms, ..Self::new(at, spent, event) };
        let is_whole = serde_json::to_string(&known).is_ok_and(|json| json == raw.get());
        // An export gives each entry one line.
        Ok(Self { verbatim: (!is_whole).then(|| raw.get().replace(['\n', '\r'], " ")), ..known })
    }
}

/// An event is an object with one key, which is its kind, or else just that name.
fn unknown(event: &RawValue) -> Event {
    let event: Value = serde_json::from_str(event.get()).unwrap_or_default();
    let key = event.as_object().and_then(|it| it.keys().next().map(String::as_str));
    let kind = key.or(event.as_str()).unwrap_or("nameless");
    if kind == "ended" {
        let how = crate::limits::clip(&event[kind].to_string(), 1000);
        return Event::Ended(Outcome::Failed(format!("a later pgduel ended it with {how}")));
    }
    let point = event[kind]["point"].as_u64().map(|point| point as usize);
    Event::Unknown { kind: crate::limits::clip(kind, 60), point }
}
