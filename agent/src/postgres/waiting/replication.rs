//! Who follows whom, and the queries that show when a follower has applied all that was committed.

use crate::postgres::{queries::Queries, server::Server};
use anyhow::{Context, Result, ensure};
use pgduel_model::plan::Servers;
use serde::Deserialize;

/// From here on there are subscriptions, and the functions say `wal` and `lsn`.
const MODERN_FROM: u32 = 10;

/// Its commit flushes all earlier ones, which a sender would otherwise get only with the WAL writer's next round.
const MARK_SQL: &str = "pg_catalog.pg_logical_emit_message(true, 'pgduel'::text, ''::text)";
pub(super) const HAS_COPIED_SQL: &str = "SELECT NOT EXISTS (SELECT FROM pg_catalog.pg_subscription_rel \
     JOIN pg_catalog.pg_subscription s ON s.oid = srsubid WHERE subenabled AND srsubstate NOT IN ('r', 's'))";

pub(super) enum Follower {
    Standby(usize),
    /// With each subscription's id, and the server that writes what it applies.
    Subscriber(usize, Vec<(i64, usize)>),
}

#[derive(Clone, Copy)]
pub(super) struct Replication<'a> {
    pub servers: &'a Servers,
    pub version: u32,
}

impl Follower {
    pub(super) fn server(&self) -> usize {
        let (Self::Standby(server) | Self::Subscriber(server, _)) = self;
        *server
    }

    /// Whether what it is to apply is yet to be written by the other.
    pub(super) fn is_fed_by(&self, other: &Self, servers: &Servers) -> bool {
        match self {
            Self::Standby(own) => servers.root(*own) == other.server(),
            Self::Subscriber(_, all) => {
                all.iter().any(|(_, publisher)| *publisher == other.server())
            }
        }
    }
}

impl Replication<'_> {
    /// A function that gives a place in the WAL, by its modern name.
    fn position(self, name: &str) -> String {
        let old = || name.replace("wal", "xlog").replace("lsn", "location");
        format!("pg_catalog.{}()", if self.version < MODERN_FROM { old() } else { name.into() })
    }

    /// Adds a server if it follows another, after all those that feed it.
    pub(super) fn add_followers(
        self,
        all: &mut [&mut Server],
        server: usize,
        seen: &mut Vec<usize>,
        followers: &mut Vec<Follower>,
    ) -> Result<()> {
        if seen.contains(&server) {
            return Ok(());
        }
        seen.push(server);
        if self.servers[server].standby_of.is_some() {
            self.add_followers(all, self.servers.root(server), seen, followers)?;
            followers.push(Follower::Standby(server));
            return Ok(());
        }
        let subscriptions = self.subscriptions(all[server])?;
        for (_, publisher) in &subscriptions {
            self.add_followers(all, *publisher, seen, followers)?;
        }
        followers.extend(
            (!subscriptions.is_empty()).then_some(Follower::Subscriber(server, subscriptions)),
        );
        Ok(())
    }

    fn subscriptions(self, server: &mut Server) -> Result<Vec<(i64, usize)>> {
        #[derive(Deserialize)]
        struct Row {
            id: i64,
            name: String,
            service: Option<String>,
            is_here: bool,
        }
        if self.version < MODERN_FROM {
            return Ok(Vec::new());
        }
        let rows: Vec<Row> = server.watcher()?.rows(
            "SELECT oid::bigint AS id, subname AS name, substring(subconninfo FROM 'service *= *''?([[:alnum:]_.+-]+)') AS service, \
             subdbid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()) AS is_here \
             FROM pg_catalog.pg_subscription WHERE subenabled",
        )?;
        let with_publisher = |Row { id, name, service, is_here }| {
            // The state of its tables shows only there.
            ensure!(is_here, "the subscription {name} must be in the database of the steps");
            let publisher = self.servers.iter().position(|it| Some(&it.name) == service.as_ref());
            let advice = || {
                format!(
                    "the subscription {name} must name its publisher, as in CONNECTION 'service=primary'"
                )
            };
            Ok((id, self.servers.root(publisher.with_context(advice)?)))
        };
        rows.into_iter().map(with_publisher).collect()
    }

    /// Marks how far the WAL has come. The query gives true on the follower once that has come as far.
    pub(super) fn mark(self, all: &mut [&mut Server], follower: &Follower) -> Result<String> {
        let conditions = match follower {
            Follower::Standby(server) => {
                let [flushed, inserted, replayed] = [
                    "pg_current_wal_flush_lsn",
                    "pg_current_wal_insert_lsn",
                    "pg_last_wal_replay_lsn",
                ]
                .map(|it| self.position(it));
                let sql = format!(
                    "SELECT CASE WHEN {inserted} <= {flushed} THEN {flushed} ELSE {MARK_SQL} END"
                );
                vec![format!(
                    "{replayed} >= '{}'",
                    all[self.servers.root(*server)].watcher()?.value(&sql)?
                )]
            }
            // A worker notes a message's place before it applies that, but after all earlier ones. Its
            // reports to the publisher would come only with its own next flush.
            Follower::Subscriber(_, subscriptions) => {
                let has_passed = |(id, publisher): &(i64, usize)| {
                    let mark = all[*publisher].watcher()?.value(&format!("SELECT {MARK_SQL}"))?;
                    Ok(format!(
                        "EXISTS (SELECT FROM pg_catalog.pg_stat_get_subscription(NULL) \
                         WHERE subid = {id} AND relid IS NULL AND received_lsn >= '{mark}')"
                    ))
                };
                subscriptions.iter().map(has_passed).collect::<Result<_>>()?
            }
        };
        Ok(format!("SELECT {}", conditions.join(" AND ")))
    }

    /// For a standby whose sender has stopped.
    pub(super) fn has_replayed_all_sql(self) -> String {
        let [replayed, received] =
            ["pg_last_wal_replay_lsn", "pg_last_wal_receive_lsn"].map(|it| self.position(it));
        format!("SELECT coalesce({replayed} >= {received}, true)")
    }
}
