//! Connections that have run their SQL once, and then only stay open.

use super::{error::Lost, server::Server, session::Session};
use anyhow::{Context, Result};
use nix::unistd::Pid;
use pgduel_model::{Template, sql};
use socket2::Socket;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{collections::HashSet, io, time::Instant};
use tokio::net::{TcpStream, UnixStream};
use tokio::runtime::{Builder, Runtime};

/// Dropping it closes them.
pub(crate) struct IdleSessions {
    pub backends: HashSet<Pid>,
    /// Takes what the server sends, such as notifications, which would otherwise pile up there.
    reader: Runtime,
    has_lost_one: Arc<AtomicBool>,
}

impl IdleSessions {
    pub(crate) fn new() -> Result<Self> {
        let reader = Builder::new_multi_thread().worker_threads(1).enable_io().build()?;
        Ok(Self { backends: HashSet::new(), reader, has_lost_one: Arc::default() })
    }

    /// Opens them side by side. A delay would only make that slower.
    pub(crate) fn open(
        &mut self,
        server: &Server,
        count: u64,
        sql: &[Template],
        deadline: Instant,
    ) -> Result<()> {
        let (route, login) = (server.plug.undelayed_route(), &server.login);
        let (account, cancel) = (&server.workspace.account, &server.workspace.cancel);
        let open_one = |number: u64| {
            let mut session = account.acting(|| Session::open(route, login, cancel, deadline))?;
            session.deadline = Some(deadline);
            for statement in sql::statements(sql, number)? {
                session.execute(&statement).with_context(|| super::cited(&statement))?;
            }
            session.check().map(|()| (session.pid(), session.into_socket()))
        };
        let next = AtomicU64::new(1);
        let open_some = || {
            let numbers =
                std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|it| *it <= count);
            let all =
                numbers.map(|number| open_one(number).with_context(|| format!("session {number}")));
            all.collect::<Result<Vec<_>>>().inspect_err(|_| next.store(count + 1, Relaxed))
        };
        let opened: Vec<_> = std::thread::scope(|scope| {
            let threads = Vec::from_iter(
                (0..2 * crate::host::cores().min(8)).map(|_| scope.spawn(open_some)),
            );
            threads
                .into_iter()
                .map(|it| it.join().expect("opening does not panic"))
                .collect::<Result<_>>()
        })?;
        for (backend, socket) in opened.into_iter().flatten() {
            self.backends.insert(backend);
            let has_lost_one = self.has_lost_one.clone();
            self.reader.spawn(async move {
                read_to_end(socket).await.ok();
                has_lost_one.store(true, Relaxed);
            });
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        let lost = || Err(Lost).context("one of the `sessions` has ended");
        if self.has_lost_one.load(Relaxed) { lost() } else { Ok(()) }
    }
}

async fn read_to_end(socket: Socket) -> io::Result<u64> {
    let sink = &mut tokio::io::sink();
    if socket.local_addr()?.is_unix() {
        tokio::io::copy(&mut UnixStream::from_std(socket.into())?, sink).await
    } else {
        tokio::io::copy(&mut TcpStream::from_std(socket.into())?, sink).await
    }
}
