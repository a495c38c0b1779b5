//! The hosts that follow a branch, and which of them share a job.

use crate::commands::Context;
use anyhow::{Context as _, Result, ensure};
use pgduel_model::history::{self, Mark, Revision, Wanted};
use pgduel_model::job::{LOCAL_AGENT, Selector};
use pgduel_proto::wire::AgentStatus;

/// A selector keeps to the host that it has had before.
pub(super) async fn find(
    context: &Context,
    on: &[Selector],
    marks: &[Mark],
) -> Result<Vec<String>> {
    if context.target.credentials.is_none() {
        return Ok(vec![LOCAL_AGENT.into()]);
    }
    let mut agents = context.target.agents().await?;
    agents.retain(|agent| agent.state != "offline");
    ensure!(!agents.is_empty(), "no agent is connected");
    if on.is_empty() {
        return Ok(agents.into_iter().map(|agent| agent.name).collect());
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
        Ok(agents.remove(found).name)
    };
    on.iter().map(take).collect()
}

/// One job serves all the hosts that want the same of it.
pub(super) fn next_scan<'a>(
    marks: &[Mark],
    hosts: &'a [String],
    anchor: &'a Revision,
    commits: &[&'a Revision],
) -> Option<(Wanted<'a>, Vec<&'a String>)> {
    let mut wishes = hosts
        .iter()
        .filter_map(|host| Some((history::next_scan(marks, host, anchor, commits)?, host)));
    let (mut wanted, first) = wishes.next()?;
    let mut on = vec![first];
    for (other, host) in wishes {
        if other.commits == wanted.commits {
            wanted.known.extend(other.known);
            on.push(host);
        }
    }
    Some((wanted, on))
}
