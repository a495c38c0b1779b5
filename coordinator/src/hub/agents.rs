//! What agents tell the hub.

use super::{Caller, Hub, Result, State, internal};
use crate::scheduler::Input;
use crate::store::Batch;
use pgduel_model::event::{Entry, Event, Fault, Host, Outcome, Progress};
use pgduel_model::job::{JobId, LOCAL_AGENT, Labels, Lease, parse_label};
use pgduel_model::{Digest, limits};
use pgduel_proto::wire::{
    self, Acknowledgement, AgentStatus, Assignment, Entries, Hello, ToAgent, from_agent,
    to_agent::Message,
};
use pgduel_proto::{from_json, parse, to_json};
use tokio::sync::mpsc::UnboundedSender;
use tonic::Status;

const MAX_LABELS: usize = 64;
const MAX_HOST_BYTES: usize = 4000;

/// One connection of one agent. Messages from a connection that has been replaced are refused.
#[derive(Clone)]
pub(crate) struct LinkId {
    agent: String,
    number: u64,
}

impl LinkId {
    pub(crate) fn is_local(&self) -> bool {
        self.agent == LOCAL_AGENT
    }
}

pub(super) struct Link {
    number: u64,
    sender: UnboundedSender<Result<ToAgent>>,
    host_id: Digest,
    process_id: u64,
    description: AgentStatus,
    pub holding: Option<Lease>,
    pub progress: Option<Progress>,
}

impl Link {
    pub(super) fn works_on(&self, job: JobId) -> bool {
        self.holding.is_some_and(|lease| lease.job == job)
    }
}

fn replaced() -> Status {
    Status::aborted("a newer connection has replaced this one")
}

impl State {
    fn link(&mut self, id: &LinkId) -> Result<&mut Link> {
        let link = self.links.get_mut(&id.agent).filter(|link| link.number == id.number);
        link.ok_or_else(replaced)
    }

    pub(super) fn send(&self, agent: &str, message: Message) {
        self.deliver(agent, Ok(message));
    }

    /// An error ends the link. A message to a dead link is made up for by the agent's next hello.
    fn deliver(&self, agent: &str, message: Result<Message>) {
        if let Some(link) = self.links.get(agent) {
            link.sender.send(message.map(|message| ToAgent { message: Some(message) })).ok();
        }
    }

    pub(super) fn assign(&mut self, agent: &str, lease: Lease, assignment: Result<Assignment>) {
        if let Some(link) = self.links.get_mut(agent) {
            (link.holding, link.progress) = (Some(lease), None);
        }
        self.deliver(agent, assignment.map(Message::Assign));
    }
}

impl Hub {
    pub(crate) fn connect(
        &self,
        caller: &Caller,
        hello: Hello,
        sender: UnboundedSender<Result<ToAgent>>,
    ) -> Result<LinkId> {
        let agent = caller.name();
        let host_id = parse(&hello.host_id)?;
        let host: Host = from_json(&hello.host_json)?;
        let labels = labels(agent, &host, &hello)?;
        let holding = hello.holding.map(Lease::from);
        let mut state = self.writable_state()?;
        self.check_still_welcome(caller)?;
        if let Some(old) = state.links.get(agent) {
            let is_rival = agent != LOCAL_AGENT && old.process_id != hello.process_id;
            if is_rival && old.host_id != host_id {
                return Err(Status::already_exists(format!(
                    "agent {agent} is already connected from elsewhere. Enroll each host under a name of its own."
                )));
            } else if is_rival {
                // Perhaps its host lost power, and that link has yet to time out.
                return Err(Status::unavailable(format!(
                    "an earlier process of agent {agent} is still connected"
                )));
            }
            self.drop_link(&mut state, agent, replaced())?;
        }
        state.links_opened += 1;
        let number = state.links_opened;
        let description = AgentStatus {
            name: agent.to_owned(),
            labels: hello.labels,
            host_json: to_json(&host),
            ..Default::default()
        };
        state.departed.remove(agent);
        let link = Link {
            number,
            sender,
            description,
            host_id,
            process_id: hello.process_id,
            holding,
            progress: None,
        };
        state.links.insert(agent.to_owned(), link);
        state.send(agent, Message::Welcome(wire::Empty {}));
        let connected = Input::Connected { agent: agent.to_owned(), labels, host_id, holding };
        self.apply(&mut state, connected, Batch::default())?;
        Ok(LinkId { agent: agent.to_owned(), number })
    }

    pub(crate) fn disconnect(&self, id: &LinkId, reason: Status) -> Result<()> {
        let mut state = self.state();
        state.link(id)?;
        self.drop_link(&mut state, &id.agent, reason)
    }

    pub(super) fn drop_link(&self, state: &mut State, agent: &str, reason: Status) -> Result<()> {
        state.deliver(agent, Err(reason));
        let link = state.links.remove(agent);
        state.departed.extend(link.map(|link| (agent.to_owned(), link.description)));
        self.apply(state, Input::Disconnected(agent.to_owned()), Batch::default())
    }

    pub(crate) fn receive(&self, id: &LinkId, message: from_agent::Message) -> Result<()> {
        let mut state = self.writable_state()?;
        let link = state.link(id)?;
        match message {
            from_agent::Message::Hello(_) => {
                Err(Status::invalid_argument("a link has only one hello"))
            }
            from_agent::Message::Ready(_) => {
                (link.holding, link.progress) = (None, None);
                self.apply(&mut state, Input::Ready(id.agent.clone()), Batch::default())
            }
            from_agent::Message::ProgressJson(json) => {
                let progress: Progress = from_json(&json)?;
                link.progress = Some(Progress {
                    stage: limits::clip(&progress.stage, 300),
                    finished: limits::clip(&progress.finished, 2000),
                    ..progress
                });
                self.changed.send_replace(());
                Ok(())
            }
            from_agent::Message::Entries(entries) => self.file(&mut state, &id.agent, entries),
        }
    }

    fn file(&self, state: &mut State, agent: &str, entries: Entries) -> Result<()> {
        let lease: Lease = entries.lease.unwrap_or_default().into();
        if !state.scheduler.holds(agent, lease) {
            state.send(agent, Message::Release(lease.into()));
            return Ok(());
        }
        let mut next = self.store.next_sequence(lease).map_err(internal)?;
        let gap = || Status::out_of_range(format!("entry {next} is missing"));
        let resent = next.checked_sub(entries.first_sequence).ok_or_else(gap)?;
        let (mut batch, mut outcome) = (Batch::default(), None);
        for json in entries.json.iter().skip(resent as usize) {
            let entry: Entry = from_json(json)?;
            batch.entry(lease, next, &entry);
            next += 1;
            if let Event::Ended(end) = entry.event {
                outcome = Some(match (end, entry.fault) {
                    (Outcome::Failed(error), Some(Fault::Host)) => Input::HostFailed(lease, error),
                    (end, _) => Input::Ended(lease, end),
                });
                break;
            }
        }
        match outcome {
            Some(end) => self.apply(state, end, batch)?,
            None => self.commit(batch)?,
        }
        let acknowledgement = Acknowledgement { lease: Some(lease.into()), next_sequence: next };
        state.send(agent, Message::Acknowledge(acknowledgement));
        Ok(())
    }

    pub(crate) fn agents(&self) -> Vec<AgentStatus> {
        let state = self.state();
        let connected = state.links.values().map(|link| match link.holding {
            Some(lease) => (&link.description, "busy", lease.job.0),
            None => (&link.description, "idle", 0),
        });
        let all =
            connected.chain(state.departed.values().map(|description| (description, "offline", 0)));
        let fleet = all.filter(|(description, ..)| description.name != LOCAL_AGENT);
        let trouble =
            |name| state.scheduler.trouble(name, self.started.elapsed()).unwrap_or_default();
        fleet
            .map(|(description, state, job)| AgentStatus {
                trouble: trouble(&description.name),
                state: state.into(),
                job,
                ..description.clone()
            })
            .collect()
    }

    /// Refuses unless the file is the plan or an input of a task that the agent holds.
    pub(crate) fn check_needs(&self, agent: &str, lease: Lease, file: Digest) -> Result<()> {
        if self.state().scheduler.holds(agent, lease) {
            let plan = self.job(lease.job)?.plan;
            if file == plan || self.store.plan(plan).map_err(internal)?.inputs().contains(&file) {
                return Ok(());
            }
        }
        Err(Status::permission_denied("that file belongs to no task that this agent holds"))
    }
}

fn labels(agent: &str, host: &Host, hello: &Hello) -> Result<Labels> {
    if hello.labels.len() > MAX_LABELS || to_json(host).len() > MAX_HOST_BYTES {
        return Err(Status::invalid_argument(format!(
            "an agent has at most {MAX_LABELS} labels and a short description"
        )));
    }
    let given = hello.labels.iter().map(|(key, value)| parse_label(&format!("{key}={value}")));
    let mut labels =
        given.collect::<std::result::Result<Labels, _>>().map_err(Status::invalid_argument)?;
    labels.extend(host.labels(agent));
    Ok(labels)
}
