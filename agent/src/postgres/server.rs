//! A server with a private socket, and a TCP port only where its wiring has one. Dropping it ends all its processes.

use super::error::{Lost, SqlError};
use super::network::{Plug, Route};
use super::{connection::Connection, login::Login, queries::Queries, session::Session};
use crate::fault;
use crate::process::{Child, Kind, Tracked};
use crate::{files, installation::Installation, workspace::Workspace};
use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pgduel_model::{event::Fault, plan::Servers};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{process::Command, sync::mpsc::Receiver};

const START_TIMEOUT: Duration = Duration::from_secs(300);
/// How long the postmaster gets to log why a backend died.
const POST_MORTEM: Duration = Duration::from_secs(2);
/// Starting up, or shutting down.
const CANNOT_CONNECT_NOW: &str = "57P03";
const DISK_FULL: &str = "53100";
/// Of postmaster.pid, from 0. It is there from version 10 on.
const STATUS_LINE: usize = 7;
/// A standby that is behind must not hold up the commit that marks how far it has to go.
const WATCHING_SESSION: &str = "SET statement_timeout = 0; SET synchronous_commit = local; \
     SET default_transaction_read_only = off; SET default_transaction_isolation = 'read committed'";
const PLAIN_SESSION: &str = "SET statement_timeout = 0; SET role = none; SET search_path = pg_catalog; \
     SET row_security = off; SET default_transaction_read_only = off";

pub(crate) fn knows_setting(
    workspace: &Workspace,
    installation: &Installation,
    data: &Path,
    name: &str,
) -> Result<bool> {
    let mut postgres = workspace.account.command(installation.program("postgres"));
    let output = postgres.args(["-C", name, "-D"]).arg(data).output()?;
    // A module's settings are unknown until it is loaded, but the server accepts them.
    Ok(name.contains('.')
        || !String::from_utf8_lossy(&output.stderr)
            .contains("unrecognized configuration parameter"))
}

/// Only a living server says that it has too many clients, for one.
fn is_up_despite(error: &anyhow::Error) -> bool {
    SqlError::code_of(error).is_some_and(|code| code != CANNOT_CONNECT_NOW)
}

pub(crate) struct ServerSpec<'a> {
    pub program: &'a Path,
    pub data: &'a Path,
    pub settings: &'a [(String, String)],
    pub plug: Plug,
}

pub(crate) struct Server<'a> {
    // Declared before the backends, so that it gets the chance to stop them itself.
    postmaster: Child,
    backends: Vec<Tracked>,
    command: Command,
    pub data: PathBuf,
    pub login: Login,
    pub workspace: &'a Workspace,
    pub plug: Plug,
    watcher: Option<Session>,
    socket: PathBuf,
    log: PathBuf,
    _log_limit: std::sync::mpsc::Sender<()>,
}

/// A postmaster that was killed leaves its shared memory behind. The next one on its folder frees
/// that, and can be stopped as soon as it has begun.
impl Drop for Server<'_> {
    fn drop(&mut self) {
        use std::os::unix::process::ExitStatusExt;
        let status = self.postmaster.exit_status().ok().flatten();
        if status.and_then(|it| it.signal()).is_none() {
            return;
        }
        self.backends.clear();
        let start = Instant::now();
        // It refuses to start until the last child of the old one has gone.
        while start.elapsed() < POST_MORTEM && self.start_again().is_ok() {
            while self.postmaster.exit_status().is_ok_and(|status| status.is_none()) {
                if !crate::host::children(self.pid()).is_empty()
                    || start.elapsed() > 2 * POST_MORTEM
                {
                    return;
                }
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }
}

impl<'a> Server<'a> {
    pub(crate) fn start(workspace: &'a Workspace, spec: &ServerSpec) -> Result<Self> {
        let plug = &spec.plug;
        let log = workspace.new_log(&format!("server-{}", plug.label()));
        let mut postgres = workspace.account.command(spec.program);
        postgres
            .arg("-D")
            .arg(spec.data)
            .arg("-k")
            .arg(&workspace.sockets)
            .args(["-p", &plug.socket().port().to_string()])
            .env("PGSERVICEFILE", plug.own_services());
        let fixed = [
            ("listen_addresses", ""),
            ("restart_after_crash", "off"),
            ("logging_collector", "off"),
        ];
        for (name, value) in spec
            .settings
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .chain(fixed)
            .chain(plug.settings())
        {
            postgres.arg("-c").arg(format!("{name}={value}"));
        }
        let postmaster = workspace.processes.spawn(&mut postgres, Kind::Postmaster, &log)?;
        Ok(Self {
            postmaster,
            backends: Vec::new(),
            command: postgres,
            data: spec.data.to_owned(),
            login: Login::default(),
            workspace,
            plug: plug.clone(),
            watcher: None,
            socket: plug.socket().path(),
            _log_limit: super::log_limit::watch(log.clone()),
            log,
        })
    }

    /// For the user's SQL that is not timed.
    pub(crate) fn connect(&mut self) -> Result<Connection> {
        self.connect_to(&self.login.database.clone())
    }

    fn connect_to(&mut self, database: &str) -> Result<Connection> {
        let Workspace { account, cancel, .. } = self.workspace;
        let login = &Login { database: database.to_owned(), ..self.login.clone() };
        let path = &self.socket.clone();
        let open = |deadline| Connection::open(path, login, account, cancel, deadline);
        self.once_up(open, Connection::backend)
    }

    /// For pgduel's own SQL, which the settings of a role or a database must not bend.
    pub(crate) fn connect_plainly(&mut self, database: Option<&str>) -> Result<Connection> {
        let database = database.unwrap_or(&self.login.database).to_owned();
        let mut connection = self.connect_to(&database)?;
        connection.execute(PLAIN_SESSION).map(|()| connection)
    }

    /// Those that take connections, but for the templates.
    pub(crate) fn databases(&mut self) -> Result<Vec<String>> {
        let mut connection = self.connect_plainly(None)?;
        let names = connection.list(
            "SELECT datname FROM pg_database WHERE datallowconn AND datconnlimit <> -2 AND NOT datistemplate ORDER BY 1",
        )?;
        connection.close().map(|()| names)
    }

    /// For steps. It takes the way of a client.
    pub(crate) fn open_client_session(&mut self) -> Result<Session> {
        self.open_by(&self.plug.client_route().clone())
    }

    /// For pgduel's own questions.
    pub(crate) fn open_session(&mut self) -> Result<Session> {
        self.open_by(&self.plug.own_route())
    }

    fn open_by(&mut self, route: &Route) -> Result<Session> {
        let Workspace { account, cancel, .. } = self.workspace;
        let login = &self.login.clone();
        let open = |deadline| account.acting(|| Session::open(route, login, cancel, deadline));
        self.once_up(open, |session| Ok(session.pid()))
    }

    /// The session of all waits. It is opened at its first use, and stays so that no later one times that.
    pub(crate) fn watcher(&mut self) -> Result<&mut Session> {
        let session = match self.watcher.take() {
            Some(session) => session,
            None => {
                self.open_session().and_then(|mut it| it.execute(WATCHING_SESSION).map(|_| it))?
            }
        };
        Ok(self.watcher.insert(session))
    }

    /// Where it is one of several, waits until it answers, since the next may connect to it.
    pub(crate) fn await_among(&mut self, servers: &Servers) -> Result<()> {
        if servers.are_several() {
            let name = &servers[self.plug.server].name;
            self.watcher().with_context(|| format!("server {name}"))?;
        }
        Ok(())
    }

    pub(crate) fn has_watcher(&self) -> bool {
        self.watcher.is_some()
    }

    pub(crate) fn close_watcher(&mut self) {
        self.watcher = None;
    }

    /// Waits for the server to come up, if it has not yet, and keeps track of the new backend.
    fn once_up<T>(
        &mut self,
        open: impl Fn(Instant) -> Result<T>,
        backend: fn(&mut T) -> Result<Pid>,
    ) -> Result<T> {
        let deadline = Instant::now() + START_TIMEOUT;
        let cancel = &self.workspace.cancel;
        let mut connection = cancel.wait_for(|| {
            if let Some(status) = self.postmaster.exit_status()? {
                let log = files::tail(&self.log, 12);
                bail!("the server did not start ({status}). Its log ends:\n{log}");
            }
            match open(deadline) {
                Ok(session) => Ok(Some(session)),
                Err(error) if Instant::now() < deadline && !is_up_despite(&error) => Ok(None),
                Err(error) => Err(self.with_log(error.context("cannot connect to the server"))),
            }
        })?;
        // The id is the server's word, and will get signals.
        let backend = backend(&mut connection)?;
        if crate::host::parent(backend) != Some(self.pid()) {
            return Err(
                self.with_log(anyhow!("the connection's backend is not a child of the server"))
            );
        }
        self.backends.retain(Tracked::is_alive);
        self.backends.push(self.workspace.processes.track(backend, Kind::Backend)?);
        Ok(connection)
    }

    /// A backend outlives its postmaster, so only a new connection shows that the server is whole.
    pub(crate) fn check_serving(&mut self) -> Result<()> {
        let Workspace { account, cancel, .. } = self.workspace;
        let deadline = Instant::now() + START_TIMEOUT;
        match Connection::open(&self.socket, &Login::default(), account, cancel, deadline) {
            Ok(session) => session.close(),
            Err(error) if is_up_despite(&error) => Ok(()),
            Err(error) => {
                Err(self.with_log(error.context("the postmaster was killed or told to stop")))
            }
        }
    }

    pub(crate) fn pid(&self) -> Pid {
        self.postmaster.pid()
    }

    /// Adds the server's log to an error that was more than a rejected statement.
    pub(crate) fn explain(&mut self, error: anyhow::Error) -> anyhow::Error {
        if SqlError::code_of(&error) == Some(DISK_FULL) {
            return fault::blamed(error, Fault::Host);
        } else if !error.is::<Lost>() {
            return error;
        }
        let start = Instant::now();
        let is_over = |postmaster: &mut Child| {
            Ok((postmaster.exit_status()?.is_some() || start.elapsed() > POST_MORTEM).then_some(()))
        };
        self.workspace.cancel.wait_for(|| is_over(&mut self.postmaster)).ok();
        self.with_log(error)
    }

    fn with_log(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow!("{error:#}. The server's log ends:\n{}", self.end_of_log())
    }

    pub(super) fn end_of_log(&self) -> String {
        // A failed assertion's backtrace would push its message out of view.
        let earlier = files::tail(&self.log, 200);
        let is_cause = |line: &&str| line.contains("TRAP: ") || line.contains("PANIC: ");
        let cause = earlier.lines().rev().skip(12).filter(is_cause).last();
        cause.map(|line| format!("{line}\n...\n")).unwrap_or_default() + &files::tail(&self.log, 12)
    }

    pub(crate) fn start_again(&mut self) -> Result<()> {
        self.postmaster =
            self.workspace.processes.spawn(&mut self.command, Kind::Postmaster, &self.log)?;
        Ok(())
    }

    /// Whether it is still certain to refuse a connection.
    pub(crate) fn is_starting(&mut self) -> Result<bool> {
        let read =
            || Ok(std::fs::read_to_string(self.data.join("postmaster.pid")).unwrap_or_default());
        let status = self.workspace.account.acting(read)?;
        let says_so =
            status.lines().nth(STATUS_LINE).is_some_and(|line| line.starts_with("starting"));
        Ok((says_so || !self.workspace.account.acting(|| Ok(self.socket.exists()))?)
            && self.postmaster.exit_status()?.is_none())
    }

    pub(crate) fn ending(&self) -> Receiver<Instant> {
        self.postmaster.ending()
    }

    /// One that stops it.
    pub(crate) fn signal(&mut self, signal: Signal) -> Result<()> {
        self.close_watcher();
        if self.postmaster.exit_status()?.is_none() {
            kill(self.pid(), signal)?;
        }
        Ok(())
    }

    /// Stops with a checkpoint, so that the data folder needs no recovery.
    pub(crate) fn stop_cleanly(&mut self) -> Result<()> {
        self.signal(Signal::SIGINT).and_then(|()| self.await_clean_end())
    }

    pub(crate) fn await_clean_end(&mut self) -> Result<()> {
        match self.workspace.cancel.wait_for(|| self.postmaster.exit_status())? {
            status if status.success() => Ok(()),
            status => Err(self.with_log(anyhow!("the server did not stop cleanly ({status})"))),
        }
    }
}
