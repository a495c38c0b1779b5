//! A connection for the setup and for pgduel's work on a fixture, through tokio-postgres.

use super::error::{Lost, SqlError};
use super::queries::Queries;
use crate::{account::Account, cancel::Cancel};
use anyhow::Result;
use futures_util::future::poll_fn;
use nix::unistd::Pid;
use std::time::Instant;
use std::{os::unix::net, path::Path, pin::pin, sync::LazyLock, task::Poll};
use tokio::{net::UnixStream, runtime, time::timeout};
use tokio_postgres::error::Severity;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage, tls::NoTlsStream};

/// It has no thread of its own, so it does nothing while a step is timed.
static RUNTIME: LazyLock<std::io::Result<runtime::Runtime>> =
    LazyLock::new(|| runtime::Builder::new_current_thread().enable_all().build());

/// Neither a step's lock on the catalog nor a short timeout of the job's may get in its way.
const PID_SQL: &str = "BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '10s'; \
     SELECT pg_catalog.pg_backend_pid(); COMMIT";

/// Waits for work on connections, or until the task is cancelled.
pub(crate) fn block_on<T>(cancel: &Cancel, work: impl Future<Output = T>) -> Result<T> {
    RUNTIME.as_ref()?.block_on(async {
        let mut work = pin!(work);
        loop {
            cancel.check()?;
            if let Ok(outcome) = timeout(crate::cancel::CHECK_EVERY, &mut work).await {
                return Ok(outcome);
            }
        }
    })
}

type Driver = tokio_postgres::Connection<UnixStream, NoTlsStream>;

pub(crate) struct Connection {
    client: Client,
    driver: Driver,
    /// The driver's socket again, whose end shows that the backend has exited.
    socket: net::UnixStream,
    cancel: Cancel,
}

impl Connection {
    pub(super) fn open(
        path: &Path,
        login: &super::Login,
        account: &Account,
        cancel: &Cancel,
        deadline: Instant,
    ) -> Result<Self> {
        let socket = account.acting(|| Ok(net::UnixStream::connect(path)?))?;
        socket.set_nonblocking(true)?;
        let mut config = Config::new();
        config
            .user(super::USER)
            .dbname(&login.database)
            .options(login.options())
            .application_name("pgduel");
        let (client, driver) = block_on(cancel, async {
            let opening = config.connect_raw(UnixStream::from_std(socket.try_clone()?)?, NoTls);
            tokio::time::timeout_at(deadline.into(), opening).await?.map_err(describe)
        })??;
        Ok(Self { client, driver, socket, cancel: cancel.clone() })
    }

    pub(crate) fn backend(&mut self) -> Result<Pid> {
        Ok(Pid::from_raw(self.value(PID_SQL)?.parse()?))
    }

    /// Several statements are one transaction. Rows are dropped as they arrive.
    pub(crate) fn execute(&mut self, sql: &str) -> Result<()> {
        block_on(&self.cancel.clone(), self.execute_async(sql))?
    }

    pub(crate) async fn execute_async(&mut self, sql: &str) -> Result<()> {
        let outcome = drive(&mut self.driver, self.client.batch_execute(sql)).await;
        if outcome.as_ref().is_err_and(|error| !error.is::<Lost>()) {
            // An error comes before the rollback, which may be what frees a full disk.
            drive(&mut self.driver, self.client.batch_execute("")).await.ok();
        }
        outcome
    }

    pub(crate) fn is_in_transaction(&mut self) -> Result<bool> {
        // They are equal only in a transaction's first statement.
        Ok(self.value("SELECT pg_catalog.now() <> pg_catalog.statement_timestamp()")? == "t")
    }

    /// Returns once the backend has exited, and so has reported its statistics.
    pub(crate) fn close(self) -> Result<()> {
        let Self { client, driver, socket, cancel, .. } = self;
        drop(client);
        block_on(&cancel, async {
            // Any error here means that it has gone already.
            driver.await.ok();
            tokio::io::copy(&mut UnixStream::from_std(socket)?, &mut tokio::io::sink()).await.ok();
            Ok(())
        })?
    }
}

impl Queries for Connection {
    fn value(&mut self, sql: &str) -> Result<String> {
        let query = drive(&mut self.driver, self.client.simple_query(sql));
        for message in block_on(&self.cancel, query)?? {
            if let SimpleQueryMessage::Row(row) = message {
                return Ok(row.try_get(0)?.unwrap_or_default().to_owned());
            }
        }
        Ok(String::new())
    }
}

/// Moves the connection's bytes for as long as `request` needs, and drops notices.
async fn drive<T>(
    driver: &mut Driver,
    request: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    let mut request = pin!(request);
    poll_fn(|waker| {
        let has_ended = loop {
            match driver.poll_message(waker) {
                Poll::Ready(Some(Ok(_notice))) => {}
                polled => break polled.is_ready(),
            }
        };
        // A server's last words reach the request just before the end.
        match request.as_mut().poll(waker) {
            Poll::Pending if has_ended => Poll::Ready(Err(Lost.into())),
            polled => polled.map_err(describe),
        }
    })
    .await
}

fn describe(error: tokio_postgres::Error) -> anyhow::Error {
    let Some(refusal) = error.as_db_error() else {
        return if error.is_closed() { Lost.into() } else { error.into() };
    };
    let described = anyhow::Error::new(SqlError::new([
        refusal.code().code(),
        refusal.severity(),
        refusal.message(),
        refusal.detail().unwrap_or_default(),
        refusal.hint().unwrap_or_default(),
    ]));
    let is_fatal = matches!(refusal.parsed_severity(), Some(Severity::Fatal | Severity::Panic));
    if is_fatal { described.context(Lost) } else { described }
}
