//! An arm's servers, and the ways to them. Everything else names a server by its index.

use super::Settings;
use crate::{Template, limits};
use serde::{Deserialize, Serialize};

pub const PRIMARY: &str = "primary";

/// The primary comes first, and a standby after the server that it follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Servers(pub Vec<Server>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub name: String,
    pub standby_of: Option<usize>,
    /// These beat the workload's.
    pub settings: Settings,
    /// The round trip to the other servers, to which each adds its own.
    pub delay_seconds: f64,
}

/// What lies between the clients and the servers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Network {
    /// The round trip.
    pub delay_seconds: f64,
    pub transport: Transport,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    #[default]
    Socket,
    Tcp,
    Tls,
}

/// What a stage or a step waits for, once its work is done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// For that standby or subscriber to apply all that was committed.
    CatchUp(usize),
    /// For this query to give true.
    Until(Template),
}

impl Default for Servers {
    fn default() -> Self {
        Self(vec![Server { name: PRIMARY.into(), ..Server::default() }])
    }
}

impl std::ops::Deref for Servers {
    type Target = [Server];

    fn deref(&self) -> &[Server] {
        &self.0
    }
}

impl Servers {
    pub fn are_several(&self) -> bool {
        self.len() > 1
    }

    /// The one that writes what a server holds: itself, unless it is a standby.
    pub fn root(&self, server: usize) -> usize {
        self[server].standby_of.map_or(server, |upstream| self.root(upstream))
    }

    /// Those that have their own initdb.
    pub fn roots(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|server| self[*server].standby_of.is_none())
    }

    /// Whether these can be trusted as much as the baseline's, from which they may differ in settings and delays.
    pub(super) fn are_sound(&self, baseline: &Self) -> bool {
        let is_sound = |(index, (own, other)): (usize, (&Server, &Server))| {
            (&own.name, own.standby_of) == (&other.name, other.standby_of)
                && limits::check_name(&own.name).is_ok()
                && own.standby_of.is_none_or(|upstream| upstream < index)
                && limits::DELAY_SECONDS.contains(&own.delay_seconds)
        };
        (1..=limits::SERVERS).contains(&self.len())
            && self.len() == baseline.len()
            && self.iter().zip(baseline.iter()).enumerate().all(is_sound)
    }

    pub(super) fn include(&self, on: usize, waits: &[Wait]) -> bool {
        let is_known = |wait: &Wait| !matches!(wait, Wait::CatchUp(it) if *it >= self.len());
        on < self.len() && waits.iter().all(is_known)
    }
}
