//! The hosts that follow a branch, and which of them share a job.

use crate::commands::Context;
use anyhow::{Context as _, Result, ensure};
use pgduel_model::history::{self, Mark, Revision, Wanted};
use pgduel_model::job::{LOCAL_AGENT, Selector};
use pgduel_model::plan::LINKS_LAYOUTS;
use pgduel_proto::wire::{AgentStatus, Empty};

pub(super) struct Host {
    pub name: String,
    pub can_link_layouts: bool,
}

/// A selector keeps to the host that it has had before.
pub(super) async fn find(context: &Context, on: &[Selector], marks: &[Mark]) -> Result<Vec<Host>> {
    if context.target.credentials.is_none() {
        let can_link_layouts = pgduel_agent::can_link_layouts();
        return Ok(vec![Host { name: LOCAL_AGENT.into(), can_link_layouts }]);
    }
    let mut agents = context.target.fleet()?.rpc.agents(Empty {}).await?.into_inner().agents;
    agents.retain(|agent| agent.state != "offline");
    ensure!(!agents.is_empty(), "no agent is connected");
    let host = |agent: AgentStatus| Host {
        can_link_layouts: agent.features.iter().any(|it| it == LINKS_LAYOUTS),
        name: agent.name,
    };
    if on.is_empty() {
        return Ok(agents.into_iter().map(host).collect());
    }
    agents.sort_by_key(|agent| marks.iter().all(|mark| mark.host != agent.name));
    let take = |selector: &Selector| {
        let matches = |agent: &AgentStatus| {
            let built_in = agent.described_host().labels(&agent.name);
            selector.matches(&agent.labels.clone().into_iter().chain(built_in).collect())
        };
        let found = agents.iter().position(matches);
        let found =
            found.with_context(|| format!("no connected agent is left that matches {selector}"))?;
        Ok(host(agents.remove(found)))
    };
    on.iter().map(take).collect()
}

/// One job serves all the hosts that want the same of it.
pub(super) fn next_scan<'a>(
    marks: &[Mark],
    hosts: &'a [Host],
    anchor: &'a Revision,
    commits: &[&'a Revision],
) -> Option<(Wanted<'a>, Vec<&'a Host>)> {
    let mut wishes = hosts
        .iter()
        .filter_map(|host| Some((history::next_scan(marks, &host.name, anchor, commits)?, host)));
    let (mut wanted, first) = wishes.next()?;
    let mut on = vec![first];
    for (other, host) in wishes {
        if other.commits == wanted.commits && host.can_link_layouts == first.can_link_layouts {
            wanted.known.extend(other.known);
            on.push(host);
        }
    }
    Some((wanted, on))
}
