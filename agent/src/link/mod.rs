//! The agent's life: dial the coordinator, take a task, deliver its entries, and dial again
//! whenever the link breaks. A task goes on while the link is down.

mod attempt;

use crate::workspace::{self, Workspace};
use crate::{account::Account, cancel::Cancel, host, outbox::Outbox};
use anyhow::{Context, Result, bail, ensure};
use pgduel_model::Digest;
use pgduel_model::event::Progress;
use pgduel_model::job::Labels;
use pgduel_proto::wire::{Empty, FromAgent, Hello, from_agent, to_agent};
use pgduel_proto::{Connection, explain, to_json};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status};

const REDIAL_PAUSE: Duration = Duration::from_secs(1);
/// How long a stopping agent tries to deliver its last entries. The outbox keeps the rest.
const FAREWELL: Duration = Duration::from_secs(5);

pub struct Options {
    pub dir: PathBuf,
    pub name: String,
    pub labels: Labels,
    pub run_as: Option<String>,
    pub fixture_cache_bytes: u64,
    /// The most that a job may count on.
    pub memory_bytes: Option<u64>,
    /// As the user has set them.
    pub cores: Option<pgduel_model::Cores>,
    /// Exit after one task.
    pub once: bool,
    /// Exit after this long without a task.
    pub idle_exit: Option<Duration>,
    /// Of pgduel, for the record of each job.
    pub version: &'static str,
}

/// What an agent has done since it started.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct TaskCounts {
    tasks: u64,
    failed: u64,
}

pub struct Agent {
    options: Options,
    account: Account,
    hello: Hello,
    outbox: Arc<Outbox>,
    progress: watch::Sender<Progress>,
    linked: watch::Sender<bool>,
    is_working: watch::Sender<bool>,
    shutdown: watch::Sender<bool>,
    /// Stops the latest attempt.
    attempt: Option<Cancel>,
    counts: watch::Sender<TaskCounts>,
    _lock: File,
}

impl Agent {
    /// Checks the account and the folders, and ends what a killed pgduel left running there.
    pub fn open(options: Options) -> Result<Self> {
        let account = Account::choose(options.run_as.as_deref())?;
        workspace::prepare(&options.dir, &account)?;
        let folder = options.dir.join("agents").join(&options.name);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        if lock.try_lock().is_err() {
            bail!("agent {} is already running in {}", options.name, options.dir.display());
        }
        Workspace::try_take(&options.dir, &account, &Cancel::default())?;
        let host = host::describe(&options.dir, options.version);
        // A folder that is copied to another kind of machine must not carry its finished points along.
        let id = folder_id(&folder).context("cannot write the agent's state")?;
        let machine = (id, &host.arch, &host.cpu, host.cores);
        let hello = Hello {
            host_id: Digest::of_value(&machine).to_string(),
            process_id: fastrand::u64(..),
            labels: options.labels.clone().into_iter().collect(),
            host_json: to_json(&host),
            holding: None,
        };
        Ok(Self {
            outbox: Arc::new(Outbox::open(folder.join("outbox"))?),
            progress: watch::Sender::default(),
            linked: watch::Sender::default(),
            attempt: None,
            counts: watch::Sender::default(),
            is_working: watch::Sender::default(),
            shutdown: watch::Sender::default(),
            _lock: lock,
            options,
            account,
            hello,
        })
    }

    /// Refuses credentials that a job could read, where jobs run as another user at all.
    pub fn check_hidden_from_jobs(&self, credentials: &Path) -> Result<()> {
        let is_owned = std::os::unix::fs::MetadataExt::uid(&credentials.metadata()?)
            == self.account.uid().as_raw();
        if !self.account.is_separate() {
            log::info!(
                "jobs run as this user, and so can read its credentials; as root, --run-as prevents that"
            );
        } else if is_owned || self.account.acting(|| Ok(File::open(credentials)?)).is_ok() {
            bail!(
                "jobs run as {}, who can read {}. Give it to root, with mode 0600.",
                self.account.name,
                credentials.display()
            );
        }
        Ok(())
    }

    /// Whether the coordinator knows this agent at the moment.
    pub fn linked(&self) -> watch::Receiver<bool> {
        self.linked.subscribe()
    }

    /// Works until `stop`, or until the coordinator refuses it for good. It leaves no server behind.
    pub async fn serve(
        mut self,
        coordinator: Connection,
        stop: impl Future<Output = ()>,
    ) -> Result<TaskCounts> {
        let shutdown = self.shutdown.clone();
        let mut ended = self.is_working.subscribe();
        let farewell = async {
            stop.await;
            shutdown.send_replace(true);
            ended.wait_for(|is_working| !is_working).await.ok();
            sleep(FAREWELL).await;
        };
        let idleness = self.idleness();
        let outcome = tokio::select! {
            outcome = self.stay_linked(&coordinator) => outcome,
            () = farewell => Ok(()),
            outcome = idleness => outcome,
        };
        shutdown.send_replace(true);
        self.is_working.subscribe().wait_for(|is_working| !is_working).await.ok();
        outcome.map(|()| *self.counts.borrow())
    }

    /// Resolves once the agent has had nothing to run or deliver for `idle_exit`.
    fn idleness(&self) -> impl Future<Output = Result<()>> + use<> {
        let patience = self.options.idle_exit;
        let (mut is_working, linked) = (self.is_working.subscribe(), self.linked());
        let outbox = self.outbox.clone();
        async move {
            let Some(patience) = patience else { return std::future::pending().await };
            while timeout(patience, is_working.changed()).await.is_ok()
                || *is_working.borrow()
                || !outbox.is_drained()
            {}
            let patience = humantime::format_duration(patience);
            ensure!(
                *linked.borrow(),
                "no task came for {patience}, and the coordinator cannot be reached"
            );
            log::info!("no task came for {patience}; exiting");
            Ok(())
        }
    }

    async fn stay_linked(&mut self, coordinator: &Connection) -> Result<()> {
        let mut last_complaint = String::new();
        while !self.is_done() {
            let Err(status) = self.converse(coordinator).await else { break };
            self.outbox.set_linked(false);
            let was_linked = self.linked.send_replace(false);
            let complaint = explain(&status);
            // A second user of the credentials may have slipped in; that must not end a measurement.
            let is_displaced = status.code() == Code::AlreadyExists && !self.is_idle();
            if is_final(&status) && !is_displaced {
                bail!("the coordinator refuses this agent: {complaint}");
            } else if was_linked || complaint != last_complaint {
                log::info!("{complaint}; trying again");
            }
            last_complaint = complaint;
            sleep(REDIAL_PAUSE).await;
        }
        Ok(())
    }

    fn is_idle(&self) -> bool {
        !*self.is_working.borrow() && self.outbox.is_drained()
    }

    fn is_done(&self) -> bool {
        self.is_idle() && (*self.shutdown.borrow() || self.options.once && self.attempt.is_some())
    }

    /// One link, from the hello until it breaks or the agent is done.
    async fn converse(&mut self, coordinator: &Connection) -> Result<(), Status> {
        let (sender, outbound) = mpsc::unbounded_channel::<FromAgent>();
        // A send fails only on a broken link, which the inbound side reports.
        let send = |message: from_agent::Message| drop(sender.send(message.into()));
        send(from_agent::Message::Hello(Hello {
            holding: self.outbox.lease().map(Into::into),
            ..self.hello.clone()
        }));
        let mut inbound =
            coordinator.tasks().link(UnboundedReceiverStream::new(outbound)).await?.into_inner();
        let (mut progress, mut is_working, mut shutdown) =
            (self.progress.subscribe(), self.is_working.subscribe(), self.shutdown.subscribe());
        progress.mark_changed();
        let mut has_asked = false;
        loop {
            tokio::select! {
                message = inbound.message() => {
                    let message = message?.ok_or_else(|| Status::unavailable("the coordinator closed the link"))?;
                    has_asked &= !matches!(message.message, Some(to_agent::Message::Assign(_)));
                    message.message.into_iter().for_each(|message| self.obey(message, coordinator));
                }
                _ = progress.changed() => send(from_agent::Message::ProgressJson(to_json(&*progress.borrow()))),
                () = self.outbox.filled.notified() => {}
                _ = is_working.changed() => {}
                _ = shutdown.changed() => {}
            }
            if !*self.linked.borrow() {
                continue;
            }
            std::iter::from_fn(|| self.outbox.next_to_send())
                .for_each(|entries| send(from_agent::Message::Entries(entries)));
            if self.is_idle() && !has_asked {
                self.outbox.clear();
                has_asked = !self.is_done();
                has_asked.then(|| send(from_agent::Message::Ready(Empty {})));
            }
            if self.is_done() {
                return Ok(());
            }
        }
    }

    fn obey(&mut self, message: to_agent::Message, coordinator: &Connection) {
        let held = self.outbox.lease().map(Into::into);
        match message {
            to_agent::Message::Welcome(_) => {
                log::info!("connected as {}", self.options.name);
                self.outbox.set_linked(true);
                self.linked.send_replace(true);
            }
            to_agent::Message::Assign(assignment) => {
                self.attempt = Some(attempt::start(self, coordinator, assignment))
            }
            to_agent::Message::Acknowledge(done) => {
                self.outbox.acknowledge(done.lease.unwrap_or_default().into(), done.next_sequence)
            }
            to_agent::Message::Stop(lease) if Some(lease) == held => {
                self.attempt.iter().for_each(Cancel::request)
            }
            to_agent::Message::Release(lease) if Some(lease) == held => {
                self.attempt.iter().for_each(Cancel::request);
                self.outbox.clear();
            }
            to_agent::Message::Stop(_) | to_agent::Message::Release(_) => {}
        }
    }
}

/// Dialling again would get the same answer. A full or failing disk may be mended.
fn is_final(status: &Status) -> bool {
    !pgduel_proto::is_transient(status)
        && !matches!(status.code(), Code::ResourceExhausted | Code::Internal)
}

fn folder_id(folder: &Path) -> Result<Digest> {
    let path = folder.join("host-id");
    if let Some(known) = fs::read_to_string(&path).ok().and_then(|text| text.parse().ok()) {
        return Ok(known);
    }
    let fresh = Digest::of_value(&(fastrand::u64(..), std::time::SystemTime::now()));
    fs::write(&path, fresh.to_string())?;
    File::open(path)?.sync_all()?;
    Ok(fresh)
}
