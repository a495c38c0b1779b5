//! Routes round a host that fails by its own fault. It fails fast, and so would otherwise get most tasks.

use super::{Scheduler, close};
use pgduel_model::event::Outcome;
use pgduel_model::job::{Lease, State};
use pgduel_model::limits;
use std::time::Duration;

/// It doubles with each failure in a row.
const FIRST_REST: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_secs(1800);

/// Lasts until the agent finishes a task.
pub(super) struct Trouble {
    cause: String,
    rest: Duration,
    /// Till then it gets only the tasks that no other agent can take.
    until: Duration,
}

impl Scheduler {
    pub(super) fn host_failed(&mut self, lease: Lease, error: String, now: Duration) {
        let Some(agent) = self.open_attempt(lease).map(|attempt| attempt.agent.clone()) else {
            return;
        };
        let rest = self
            .troubles
            .get(&agent)
            .map_or(FIRST_REST, |earlier| LONGEST_REST.min(2 * earlier.rest));
        let cause = format!(
            "job {} failed here: {}",
            lease.job,
            limits::clip(&error.replace('\n', " "), 300)
        );
        self.troubles.insert(agent.clone(), Trouble { cause, rest, until: now + rest });

        let (id, index) = ((lease.job, lease.task), lease.task as usize);
        self.update(id, |task| task.avoided.push(agent));
        let job = &self.jobs[&lease.job];
        if job.tasks[index].state.is_final() || self.able_agents(job, index).is_empty() {
            return self.end(lease, Outcome::Failed(error));
        }
        self.update(id, |task| {
            close(task);
            task.state = State::Queued;
        });
    }

    /// The host that was to take over may since have gone to another task of the same job.
    pub(super) fn fail_stranded(&mut self) {
        let is_stranded = |(job, index): super::TaskId, task: &pgduel_model::job::Task| {
            let job = &self.jobs[&job];
            let is_siblings = |name: &String| {
                job.tasks
                    .iter()
                    .any(|other| other.attempts.last().is_some_and(|it| it.agent == *name))
            };
            let mut others = self.agents.iter().filter(|(name, agent)| {
                task.selector.matches(&agent.labels) && !task.avoided.contains(name)
            });
            task.state == State::Queued
                && !task.avoided.is_empty()
                && others.any(|(name, _)| is_siblings(name))
                && self.able_agents(job, index as usize).is_empty()
        };
        let stranded: Vec<_> =
            self.tasks().filter(|(id, task)| is_stranded(*id, task)).map(|(id, _)| id).collect();
        for id in stranded {
            self.update(id, |task| {
                task.state = State::Failed;
                task.error = Some(format!(
                    "it has failed on {}, and every other agent has another task of this job",
                    task.avoided.join(", ")
                ));
            });
        }
    }

    pub(super) fn is_resting(&self, agent: &str) -> bool {
        self.troubles.get(agent).is_some_and(|trouble| self.now < trouble.until)
    }

    pub(crate) fn trouble(&self, agent: &str, now: Duration) -> Option<String> {
        let Trouble { cause, until, .. } = self.troubles.get(agent)?;
        Some(match until.checked_sub(now) {
            Some(left) => {
                format!("other agents are preferred for {} s, because {cause}", left.as_secs())
            }
            None => cause.clone(),
        })
    }
}
