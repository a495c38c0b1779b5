//! Which agent gets which of a job's tasks.

use super::Scheduler;
use pgduel_model::job::{Job, JobId, LOCAL_AGENT, Origin, Selector, State};
use std::collections::{BTreeMap, BTreeSet};

impl Scheduler {
    /// The job's queued tasks that can start now, each with its agent.
    ///
    /// Each needs a host of its own, so this is a matching: `--on any` must not take the only Mac
    /// from `--on os=macos`, even while the other hosts are busy.
    pub(super) fn placements(&self, job: &Job) -> Vec<(u32, String)> {
        let mut queued: Vec<_> =
            (0..job.tasks.len()).filter(|index| job.tasks[*index].state == State::Queued).collect();
        queued.sort_by_key(|index| job.tasks[*index].selector.breadth());
        let candidates: BTreeMap<_, _> =
            queued.iter().map(|index| (*index, self.candidates(job, *index))).collect();
        let mut matching = BTreeMap::new();
        let is_ready = |name: &&str| self.agents[*name].ready;
        let ready = candidates
            .iter()
            .map(|(index, names)| (*index, names.iter().copied().filter(is_ready).collect()))
            .collect();
        // As many as possible start now, unless that leaves another without any host.
        for candidates in [&ready, &candidates] {
            queued
                .retain(|index| !augment(*index, candidates, &mut matching, &mut BTreeSet::new()));
        }
        let ready = matching.into_iter().filter(|(name, _)| self.agents[*name].ready);
        ready.map(|(name, index)| (index as u32, name.to_owned())).collect()
    }

    /// For each connected agent, the first selector that it matches.
    pub(crate) fn selector_of_each_agent(&self, selectors: &[Selector]) -> Vec<Selector> {
        let any = [Selector::default()];
        let selectors = if selectors.is_empty() { &any } else { selectors };
        let able = self.agents.iter().filter(|(name, _)| *name != LOCAL_AGENT);
        able.filter_map(|(_, agent)| selectors.iter().find(|it| it.matches(&agent.labels)).cloned())
            .collect()
    }

    /// The connected agents that could take a task.
    pub(super) fn able_agents(&self, job: &Job, index: usize) -> Vec<&str> {
        let task = &job.tasks[index];
        let is_taken = |name: &str| {
            let mut others = job.tasks.iter().enumerate().filter(|(other, _)| *other != index);
            others.any(|(_, other)| {
                // A host that a sibling names is kept for it, even while it is away.
                let is_kept = task.selector.name().is_none() && other.selector.name() == Some(name);
                is_kept || other.attempts.last().is_some_and(|attempt| attempt.agent == name)
            })
        };
        let mut candidates: Vec<&str> = (self.agents.iter())
            .filter(|(name, agent)| {
                task.selector.matches(&agent.labels)
                    && (*name == LOCAL_AGENT) == (job.origin == Origin::Run)
                    && !task.avoided.contains(name)
            })
            .map(|(name, _)| name.as_str())
            .collect();
        // The shares of a spread job may meet on one host, if they must.
        if !job.is_spread()
            || candidates.iter().any(|name| !is_taken(name) && !self.is_resting(name))
        {
            candidates.retain(|name| !is_taken(name));
        }
        candidates
    }

    /// Those that should take it, the ready ones first.
    fn candidates(&self, job: &Job, index: usize) -> Vec<&str> {
        let (task, mut candidates) = (&job.tasks[index], self.able_agents(job, index));
        if candidates.iter().any(|name| !self.is_resting(name)) {
            candidates.retain(|name| !self.is_resting(name));
        }
        // Finished points count only on the host that measured them.
        if let Some(last) = task
            .attempts
            .last()
            .filter(|last| self.is_present(last) && candidates.contains(&&*last.agent))
        {
            candidates.retain(|name| *name == last.agent);
        }
        candidates.sort_by_key(|name| !self.agents[*name].ready);
        candidates
    }

    /// Why a task that has not ended makes no progress.
    pub(crate) fn why_waiting(&self, job: JobId, index: usize) -> Option<String> {
        let job = self.jobs.get(&job)?;
        let task = &job.tasks[index];
        let selector = &task.selector;
        let is_any = *selector == Selector::default();
        let every = if is_any {
            "every agent".to_owned()
        } else {
            format!("every agent that matches {selector}")
        };
        let is_matched = self
            .agents
            .iter()
            .any(|(name, agent)| name.as_str() != LOCAL_AGENT && selector.matches(&agent.labels));
        match (task.state, task.attempts.last()) {
            (State::Running, Some(last)) if !self.is_present(last) => {
                Some(format!("agent {} is not connected", last.agent))
            }
            (State::Queued, _) => Some(match &self.candidates(job, index)[..] {
                [] if !task.avoided.is_empty() => format!(
                    "it has failed on {}, and no other agent can take it",
                    task.avoided.join(", ")
                ),
                [] if is_matched => format!("{every} has another task of this job"),
                [] if is_any => "no agent is connected".to_owned(),
                [] => format!("no connected agent matches {selector}"),
                [only] => format!("agent {only} is busy or needed for another task"),
                _ => format!("{every} is busy or needed for another task"),
            }),
            _ => None,
        }
    }
}

/// Finds the task an agent, moving other tasks aside only if no agent is unclaimed.
fn augment<'a>(
    task: usize,
    candidates: &BTreeMap<usize, Vec<&'a str>>,
    matching: &mut BTreeMap<&'a str, usize>,
    tried: &mut BTreeSet<&'a str>,
) -> bool {
    let own = &candidates[&task];
    let unclaimed = own.iter().find(|name| !matching.contains_key(**name));
    let found = unclaimed.or_else(|| {
        own.iter().find(|name| {
            tried.insert(name) && augment(matching[**name], candidates, matching, tried)
        })
    });
    found.map(|name| matching.insert(name, task)).is_some()
}
