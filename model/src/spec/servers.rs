//! `[[server]]` and `[network]`, and the keys by which stages and steps name a server.

use super::node::{Names, Node, Table};
use super::{Result, draft::ArmDraft, settings, workload::Reader};
use crate::plan::{Network, PRIMARY, Server, Servers, Transport, Wait};
use crate::{did_you_mean, limits, sql};

const KEYS: [&str; 5] = ["name", "standby_of", "settings", "delay", "when"];

fn delay(table: &Table, names: &Names) -> Result<f64> {
    let read =
        |node: Node| node.seconds(limits::DELAY_SECONDS, "of up to 10s, such as \"2ms\"", names);
    Ok(table.read("delay", read)?.unwrap_or(0.0))
}

fn index(servers: &Servers, node: Node, names: &Names) -> Result<usize> {
    let name = node.text(names)?;
    servers.iter().position(|server| server.name == name).ok_or_else(|| {
        let hint = did_you_mean(&name, servers.iter().map(|server| &server.name));
        let order = if node.key == "standby_of" { " before this one" } else { "" };
        node.error(format!("there is no server `{name}`{order}{hint}")).of_values()
    })
}

impl Reader<'_> {
    /// Stages and steps then name these. Only settings and delays see `own`, the names with the arm's vars.
    pub(super) fn read_servers(
        &mut self,
        arm: &ArmDraft,
        common: &Names,
        own: &Names,
    ) -> Result<()> {
        self.servers = Servers::default();
        let mut named = Vec::new();
        for node in self.root.sections("server") {
            let table = node.table(&KEYS)?;
            let at = table.get("name").ok_or_else(|| node.error("a server needs a `name`"))?;
            if !self.grid.applies(&table, common)? {
                continue;
            }
            let name = at.text(common)?;
            limits::check_name(&name).map_err(|cause| at.error(cause))?;
            // Each has a folder of its name, and a Mac's file system does not tell the cases apart.
            let folded = name.to_lowercase();
            if named.contains(&folded) || folded == PRIMARY && name != PRIMARY {
                return Err(at.error(format!("two servers are named `{folded}`")));
            }
            named.push(folded);
            let server = Server {
                standby_of: table.read("standby_of", |node| match name == PRIMARY {
                    true => Err(node.key_error("the primary cannot be a standby")),
                    false => index(&self.servers, node, common),
                })?,
                settings: settings::of_server(&table, arm, self.overrides, own)?,
                delay_seconds: delay(&table, own)?,
                name,
            };
            match self.servers.len() {
                _ if server.name == PRIMARY => self.servers.0[0] = server,
                limits::SERVERS => {
                    return Err(at.error(format!("an arm has at most {} servers", limits::SERVERS)));
                }
                _ => self.servers.0.push(server),
            }
        }
        Ok(())
    }

    pub(super) fn network(&self, names: &Names) -> Result<Network> {
        let table = self.root.table("network", &["delay", "tcp", "tls"])?;
        let switch = |key| table.read(key, |node| node.switch(names));
        let transport = match (switch("tcp")?, switch("tls")?) {
            (_, Some(true)) => Transport::Tls,
            (Some(true), _) => Transport::Tcp,
            _ => Transport::Socket,
        };
        let typed = self.overrides.delay.map(|it| it.as_secs_f64());
        Ok(Network { delay_seconds: typed.unwrap_or(delay(&table, names)?), transport })
    }

    pub(super) fn on(&self, table: &Table, names: &Names) -> Result<usize> {
        Ok(table.read("on", |node| index(&self.servers, node, names))?.unwrap_or(0))
    }

    pub(super) fn waits(
        &mut self,
        table: &Table,
        [common, own]: [&Names; 2],
        times: Option<u64>,
    ) -> Result<Vec<Wait>> {
        let mut waits = Vec::new();
        for item in table.sections("catch_up") {
            if !self.servers.are_several() {
                let cause =
                    "`catch_up` waits for a standby or a subscriber; add one with [[server]]";
                return Err(item.error(cause).of_values());
            }
            waits.push(Wait::CatchUp(index(&self.servers, item, common)?));
        }
        if let Some(node) = table.get("until") {
            let (query, first) = self.template(node, own, times)?;
            if sql::split(&first).map_err(|error| node.error(error.to_string()))?.len() != 1 {
                return Err(node.error("`until` is one query, which gives true or false"));
            }
            waits.push(Wait::Until(query));
        }
        Ok(waits)
    }
}
