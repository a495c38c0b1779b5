//! Decides who runs what: state + input + now -> effects. It has no clock, socket or disk.
//!
//! ```text
//!            assign                 the agent reports the end
//!   queued ----------> running ------------------------------> done, failed
//!     ^  <----------      |
//!     |   attempt lost    | cancel (a queued task too)
//!     |   or handed back  v
//!     +---- resume ---- cancelled, failed
//! ```

mod health;
mod placement;
#[cfg(test)]
mod tests;

use pgduel_model::event::Outcome;
use pgduel_model::job::{Attempt, Job, JobId, LOCAL_AGENT, Labels, Lease, Origin, State, Task};
use pgduel_model::{Digest, limits};
use std::collections::BTreeMap;
use std::time::Duration;

/// A task fails when this many of its attempts have been lost.
const MAX_FAILURES: u32 = 3;

type TaskId = (JobId, u32);

#[derive(Debug)]
pub(crate) enum Input {
    Submit(Job),
    /// Carries the stored job, since the scheduler forgets jobs that have ended.
    Resume(Job),
    Cancel(JobId),
    Connected {
        agent: String,
        labels: Labels,
        host_id: Digest,
        holding: Option<Lease>,
    },
    Disconnected(String),
    Ready(String),
    Ended(Lease, Outcome),
    /// With the error. Another host may well succeed.
    HostFailed(Lease, String),
    Tick,
}

/// Saves must reach the disk before the other effects of the same input are carried out.
#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    Save {
        job: JobId,
        index: u32,
        task: Task,
    },
    /// Nothing more can happen to this job, unless it is resumed.
    Retire(JobId),
    Assign(String, Lease),
    Stop(String, Lease),
    Release(String, Lease),
}

struct Agent {
    labels: Labels,
    host_id: Digest,
    ready: bool,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    /// How long a task stays with an agent that is not connected.
    lease: Duration,
    jobs: BTreeMap<JobId, Job>,
    agents: BTreeMap<String, Agent>,
    deadlines: BTreeMap<TaskId, Duration>,
    /// By agent.
    troubles: BTreeMap<String, health::Trouble>,
    /// That of the input at hand.
    now: Duration,
    effects: Vec<Effect>,
}

impl Scheduler {
    pub(crate) fn new(lease: Duration, unretired: Vec<Job>) -> Self {
        let jobs = unretired.into_iter().map(|job| (job.id, job)).collect();
        Self { lease, jobs, ..Self::default() }
    }

    pub(crate) fn handle(&mut self, input: Input, now: Duration) -> Vec<Effect> {
        self.now = now;
        match input {
            Input::Submit(job) => self.admit(job, |_| true),
            Input::Resume(job) => {
                self.admit(job, |state| matches!(state, State::Failed | State::Cancelled))
            }
            Input::Cancel(job) => self.cancel(job),
            Input::Connected { agent, labels, host_id, holding } => {
                self.agents.insert(agent.clone(), Agent { labels, host_id, ready: false });
                holding.into_iter().for_each(|lease| self.reclaim(&agent, lease));
            }
            Input::Disconnected(agent) => drop(self.agents.remove(&agent)),
            Input::Ready(agent) => self.ready(&agent),
            Input::Ended(lease, outcome) => self.end(lease, outcome),
            Input::HostFailed(lease, error) => self.host_failed(lease, error, now),
            Input::Tick => {}
        }
        self.expire(now);
        self.place();
        self.fail_stranded();
        self.retire();
        std::mem::take(&mut self.effects)
    }

    /// Whether this connected agent may report for the lease.
    pub(crate) fn holds(&self, agent: &str, lease: Lease) -> bool {
        self.open_attempt(lease)
            .is_some_and(|attempt| attempt.agent == agent && self.is_present(attempt))
    }

    /// Starts every lease afresh, after a time in which the coordinator could serve no one.
    pub(crate) fn renew_leases(&mut self) {
        self.deadlines.clear();
    }

    fn task(&self, (job, index): TaskId) -> Option<&Task> {
        self.jobs.get(&job)?.tasks.get(index as usize)
    }

    fn open_attempt(&self, lease: Lease) -> Option<&Attempt> {
        let attempt = self.task((lease.job, lease.task))?.attempts.get(lease.attempt as usize)?;
        attempt.open.then_some(attempt)
    }

    fn is_present(&self, attempt: &Attempt) -> bool {
        self.agents.get(&attempt.agent).is_some_and(|agent| agent.host_id == attempt.host_id)
    }

    fn tasks(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        self.jobs
            .values()
            .flat_map(|job| (0..).zip(&job.tasks).map(|(index, task)| ((job.id, index), task)))
    }

    fn open_leases(&self) -> impl Iterator<Item = (Lease, &Attempt)> {
        self.tasks().filter_map(|((job, index), task)| {
            let attempt = task.attempts.last().filter(|attempt| attempt.open)?;
            Some((Lease { job, task: index, attempt: task.attempts.len() as u32 - 1 }, attempt))
        })
    }

    /// The one place where a task changes, so that no change goes unsaved.
    fn update(&mut self, (job, index): TaskId, change: impl FnOnce(&mut Task)) {
        let task = &mut self.jobs.get_mut(&job).expect("only known jobs are updated").tasks
            [index as usize];
        change(task);
        self.effects.push(Effect::Save { job, index, task: task.clone() });
        self.deadlines.remove(&(job, index));
    }

    fn admit(&mut self, job: Job, requeue: impl Fn(State) -> bool) {
        let id = job.id;
        let states: Vec<_> =
            self.jobs.entry(id).or_insert(job).tasks.iter().map(|task| task.state).collect();
        for (index, _) in (0..).zip(states).filter(|(_, state)| requeue(*state)) {
            self.update((id, index), |task| {
                (task.state, task.error, task.failures) = (State::Queued, None, 0);
                task.avoided.clear();
            });
        }
    }

    fn cancel(&mut self, job: JobId) {
        let live = self.tasks().filter(|(id, task)| id.0 == job && !task.state.is_final());
        for id in live.map(|(id, _)| id).collect::<Vec<_>>() {
            self.update(id, |task| task.state = State::Cancelled);
        }
        let held = self
            .open_leases()
            .filter(|(lease, attempt)| lease.job == job && self.is_present(attempt));
        let stops: Vec<_> =
            held.map(|(lease, attempt)| Effect::Stop(attempt.agent.clone(), lease)).collect();
        self.effects.extend(stops);
    }

    /// An agent has come back with an attempt in hand.
    fn reclaim(&mut self, agent: &str, lease: Lease) {
        let id = (lease.job, lease.task);
        match self.task(id).filter(|_| self.holds(agent, lease)).map(|task| task.state) {
            None => self.effects.push(Effect::Release(agent.to_owned(), lease)),
            Some(State::Running) => {}
            // Its lease ran out, but no one else took the task, so nothing was lost after all.
            Some(State::Queued) => self.update(id, |task| {
                (task.state, task.failures) = (State::Running, task.failures.saturating_sub(1));
            }),
            Some(_) => self.effects.push(Effect::Stop(agent.to_owned(), lease)),
        }
    }

    fn ready(&mut self, name: &str) {
        let dropped =
            self.open_leases().map(|(lease, _)| lease).filter(|lease| self.holds(name, *lease));
        for lease in dropped.collect::<Vec<_>>() {
            self.end(lease, Outcome::Interrupted(format!("agent {name} was restarted")));
        }
        if let Some(agent) = self.agents.get_mut(name) {
            agent.ready = true;
        }
    }

    fn end(&mut self, lease: Lease, outcome: Outcome) {
        let Some(agent) = self.open_attempt(lease).map(|attempt| attempt.agent.clone()) else {
            return;
        };
        if outcome == Outcome::Done {
            self.troubles.remove(&agent);
        }
        let is_run = self.jobs[&lease.job].origin == Origin::Run;
        self.update((lease.job, lease.task), |task| {
            close(task);
            match outcome {
                _ if task.state.is_final() => {}
                Outcome::Done => task.state = State::Done,
                Outcome::Failed(error) => fail(task, &error),
                // Already counted, when its lease ran out.
                Outcome::Interrupted(_) if task.state == State::Queued => {}
                Outcome::Interrupted(cause) => lose(task, &cause),
                Outcome::Stopped if is_run => task.state = State::Cancelled,
                Outcome::Stopped => task.state = State::Queued,
            }
        });
    }

    fn expire(&mut self, now: Duration) {
        if !self.agents.contains_key(LOCAL_AGENT) {
            self.abandon_runs();
        }
        let is_adrift = |task: &Task| {
            task.state == State::Running
                && !task.attempts.last().is_some_and(|attempt| self.is_present(attempt))
        };
        let deadline = |id| *self.deadlines.get(&id).unwrap_or(&(now + self.lease));
        self.deadlines = self
            .tasks()
            .filter(|(_, task)| is_adrift(task))
            .map(|(id, _)| (id, deadline(id)))
            .collect();
        let expired = self.deadlines.iter().filter(|(_, deadline)| **deadline <= now);
        for id in expired.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.update(id, |task| {
                lose(task, &format!("agent {} stopped answering", task.host_name()))
            });
        }
    }

    /// The agent of a `run` lives and dies with that command, so no one will come back for these.
    fn abandon_runs(&mut self) {
        let runs = self.tasks().filter(|(id, _)| self.jobs[&id.0].origin == Origin::Run);
        for id in runs.map(|(id, _)| id).collect::<Vec<_>>() {
            self.update(id, |task| {
                close(task);
                if !task.state.is_final() {
                    let advice = format!("`pgduel resume {}` goes on with it", id.0);
                    fail(task, &format!("the run was interrupted; {advice}"));
                }
            });
        }
    }

    fn place(&mut self) {
        let mut queue: Vec<_> = self.jobs.values().map(|job| (job.is_background, job.id)).collect();
        queue.sort();
        for (_, job) in queue {
            if !self.agents.values().any(|agent| agent.ready) {
                return;
            }
            for (index, name) in self.placements(&self.jobs[&job]) {
                let agent =
                    self.agents.get_mut(&name).expect("tasks are placed on connected agents");
                agent.ready = false;
                let attempt = Attempt { agent: name.clone(), host_id: agent.host_id, open: true };
                let number = self.jobs[&job].tasks[index as usize].attempts.len() as u32;
                self.update((job, index), |task| {
                    close(task);
                    task.attempts.push(attempt);
                    task.state = State::Running;
                });
                self.effects
                    .push(Effect::Assign(name, Lease { job, task: index, attempt: number }));
            }
        }
    }

    fn retire(&mut self) {
        let is_over = |task: &Task| {
            task.state.is_final() && !task.attempts.last().is_some_and(|last| last.open)
        };
        let retired = self.jobs.extract_if(.., |_, job| job.tasks.iter().all(is_over));
        self.effects.extend(retired.map(|(id, _)| Effect::Retire(id)));
    }
}

fn close(task: &mut Task) {
    task.attempts.iter_mut().for_each(|attempt| attempt.open = false);
}

fn fail(task: &mut Task, error: &str) {
    close(task);
    task.state = State::Failed;
    // The whole error is in the attempt's last entry.
    task.error = Some(limits::clip(error.lines().next().unwrap_or_default(), 500));
}

fn lose(task: &mut Task, cause: &str) {
    task.failures += 1;
    task.state = State::Queued;
    if task.failures >= MAX_FAILURES {
        fail(task, &format!("gave up after {MAX_FAILURES} attempts: {cause}"));
    }
}
