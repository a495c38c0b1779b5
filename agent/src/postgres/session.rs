//! One connection, driven from the calling thread: no runtime stands between a reply and the clock,
//! a statement can be waited for in slices, and rows are dropped as they arrive.

use crate::Cancel;
use anyhow::{Result, bail};
use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use nix::sys::select::{FdSet, select};
use nix::sys::time::{TimeVal, TimeValLike};
use nix::{errno::Errno, unistd::Pid};
use pgduel_model::limits;
use postgres_protocol::message::backend::{ErrorFields, Message};
use postgres_protocol::message::frontend;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{ErrorKind, Read, Write};
use std::os::{fd::AsFd, unix::net::UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

/// How soon a cancel is noticed.
const CANCEL_POLL: Duration = Duration::from_millis(200);
const MAX_NOTICE_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct SqlError {
    code: String,
    text: String,
}

impl SqlError {
    pub(crate) const TIMEOUT: &str = "57014";
    pub(crate) fn code_of(error: &anyhow::Error) -> Option<&str> {
        error.downcast_ref::<Self>().map(|error| &*error.code)
    }

    /// Whether a server turned a statement down, for a cause that no signal can have had.
    pub(crate) fn is_rejection(error: &anyhow::Error) -> bool {
        // Data, integrity, and syntax or access.
        Self::code_of(error)
            .is_some_and(|code| ["22", "23", "42"].iter().any(|class| code.starts_with(class)))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the server crashed or closed the connection")]
struct Lost;

/// What a statement gave, as far as any metric needs it.
#[derive(Default)]
pub(crate) struct Reply {
    /// The first column of the first row; `Some(None)` for NULL.
    pub first_value: Option<Option<String>>,
    pub rows: u64,
    /// Of all rows, in any order; only where the session hashes them.
    pub rows_hash: u64,
    pub notices: Vec<String>,
    /// All notices, also those beyond the limit that were dropped.
    notice_bytes: usize,
}

impl Reply {
    pub(crate) fn dropped_notices(&self) -> bool {
        self.notice_bytes > MAX_NOTICE_BYTES
    }

    /// Makes this the reply of a script that went on with `next`.
    pub(crate) fn extend(&mut self, next: Self) {
        (self.first_value, self.rows, self.rows_hash) =
            (next.first_value, next.rows, next.rows_hash);
        self.notice_bytes += next.notice_bytes;
        if !self.dropped_notices() {
            self.notices.extend(next.notices);
        }
    }
}

pub(crate) struct Session {
    socket: UnixStream,
    cancel: Cancel,
    /// When whatever it waits for has timed out.
    pub deadline: Option<Instant>,
    pub hashes_rows: bool,
    unsent: BytesMut,
    unread: BytesMut,
    buffer: Vec<u8>,
    pid: i32,
    in_transaction: bool,
    reply: Reply,
    error: Option<SqlError>,
}

impl Session {
    pub(super) fn connect(
        socket: &Path,
        database: &str,
        cancel: &Cancel,
        deadline: Instant,
    ) -> Result<Self> {
        let socket = UnixStream::connect(socket)?;
        socket.set_nonblocking(true)?;
        let mut session = Self {
            socket,
            cancel: cancel.clone(),
            deadline: Some(deadline),
            hashes_rows: false,
            unsent: BytesMut::new(),
            unread: BytesMut::new(),
            buffer: vec![0; 1 << 16],
            pid: 0,
            in_transaction: false,
            reply: Reply::default(),
            error: None,
        };
        let parameters = [
            ("user", super::USER),
            ("database", database),
            ("client_encoding", "UTF8"),
            ("application_name", "pgduel"),
        ];
        frontend::startup_message(parameters, &mut session.unsent)?;
        session.finish()?;
        session.deadline = None;
        Ok(session)
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.pid)
    }

    pub(crate) fn is_in_transaction(&self) -> bool {
        self.in_transaction
    }

    pub(crate) fn was_lost(error: &anyhow::Error) -> bool {
        error.is::<Lost>()
    }

    pub(crate) fn execute(&mut self, sql: &str) -> Result<Reply> {
        self.send(sql)?;
        self.finish()
    }

    /// The first value of a query of our own.
    pub(crate) fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.execute(sql)?.first_value.flatten().unwrap_or_default())
    }

    /// All rows of a query of our own.
    pub(crate) fn rows<Row: serde::de::DeserializeOwned>(
        &mut self,
        query: &str,
    ) -> Result<Vec<Row>> {
        let json =
            self.value(&format!("SELECT coalesce(pg_catalog.json_agg(q), '[]') FROM ({query}) q"))?;
        Ok(serde_json::from_str(&json)?)
    }

    pub(crate) fn send(&mut self, sql: &str) -> Result<()> {
        frontend::query(sql, &mut self.unsent)?;
        self.write()
    }

    fn finish(&mut self) -> Result<Reply> {
        loop {
            let pause = Instant::now() + CANCEL_POLL;
            if let Some(reply) =
                self.poll(self.deadline.map_or(pause, |deadline| deadline.min(pause)))?
            {
                return Ok(reply);
            }
            self.check()?;
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            bail!("timed out. If it needs longer, raise `timeout` under [sampling]");
        }
        self.cancel.check()
    }

    /// Reads until the statement ends, which is at ReadyForQuery, or else until the given time.
    pub(crate) fn poll(&mut self, until: Instant) -> Result<Option<Reply>> {
        loop {
            while let Some(message) = Message::parse(&mut self.unread)? {
                if self.receive(message)? {
                    let reply = std::mem::take(&mut self.reply);
                    return self.error.take().map_or(Ok(Some(reply)), |error| Err(error.into()));
                }
            }
            self.write()?;
            let Some(left) = until.checked_duration_since(Instant::now()) else { return Ok(None) };
            Self::wait_for_any([&*self], left)?;
            match self.socket.read(&mut self.buffer) {
                Ok(count) if count > 0 => self.unread.extend_from_slice(&self.buffer[..count]),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                _ => return Err(self.lost()),
            }
        }
    }

    fn lost(&mut self) -> anyhow::Error {
        match self.error.take() {
            Some(fatal) => anyhow::Error::new(fatal).context(Lost),
            None => Lost.into(),
        }
    }

    /// The first session that can go on. `select`, since `poll` cannot wait for less than a millisecond everywhere.
    pub(crate) fn wait_for_any<'a>(
        sessions: impl IntoIterator<Item = &'a Self> + Clone,
        longest: Duration,
    ) -> Result<Option<usize>> {
        let (mut readable, mut writable) = (FdSet::new(), FdSet::new());
        for session in sessions.clone() {
            readable.insert(session.socket.as_fd());
            if !session.unsent.is_empty() {
                writable.insert(session.socket.as_fd());
            }
        }
        let mut timeout = TimeVal::microseconds(longest.as_micros() as i64 + 1);
        match select(None, &mut readable, &mut writable, None, &mut timeout) {
            Ok(_) => Ok(sessions.into_iter().position(|session| {
                readable.contains(session.socket.as_fd())
                    || writable.contains(session.socket.as_fd())
            })),
            Err(Errno::EINTR) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn write(&mut self) -> Result<()> {
        while !self.unsent.is_empty() {
            match self.socket.write(&self.unsent) {
                Ok(count) => self.unsent.advance(count),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    break;
                }
                Err(_) => return Err(self.lost()),
            }
        }
        Ok(())
    }

    /// True at the end of a statement.
    fn receive(&mut self, message: Message) -> Result<bool> {
        match message {
            Message::ReadyForQuery(status) => {
                self.in_transaction = status.status() != b'I';
                return Ok(true);
            }
            Message::BackendKeyData(key) => self.pid = key.process_id(),
            Message::DataRow(row) => {
                if self.reply.first_value.is_none() {
                    let range = row.ranges().next()?.flatten();
                    self.reply.first_value =
                        Some(range.map(|range| {
                            String::from_utf8_lossy(&row.buffer()[range]).into_owned()
                        }));
                }
                self.count_row(row.buffer());
            }
            Message::CopyData(row) => self.count_row(row.data()),
            Message::NoticeResponse(notice) if !self.reply.dropped_notices() => {
                let [text] = fields(notice.fields(), *b"M")?;
                self.reply.notice_bytes += text.len() + size_of::<String>();
                self.reply.notices.push(text);
            }
            Message::ErrorResponse(error) => self.error = Some(describe(error.fields())?),
            Message::CopyInResponse(_) => {
                frontend::copy_fail("pgduel sends no COPY data", &mut self.unsent)?
            }
            _ => {}
        }
        Ok(false)
    }

    fn count_row(&mut self, row: &[u8]) {
        self.reply.rows += 1;
        if self.hashes_rows {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(row);
            self.reply.rows_hash = self.reply.rows_hash.wrapping_add(hash);
        }
    }

    /// Returns once the backend has exited, and so has reported its statistics.
    pub(crate) fn close(mut self) -> Result<()> {
        frontend::terminate(&mut self.unsent);
        match self.finish() {
            Err(error) if !Self::was_lost(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

fn fields<const N: usize>(mut fields: ErrorFields, types: [u8; N]) -> Result<[String; N]> {
    let mut values = [const { String::new() }; N];
    while let Some(field) = fields.next()? {
        if let Some(index) = types.iter().position(|wanted| *wanted == field.type_()) {
            values[index] = String::from_utf8_lossy(field.value_bytes()).into_owned();
        }
    }
    Ok(values)
}

fn describe(error: ErrorFields) -> Result<SqlError> {
    let [code, severity, message, detail, hint] = fields(error, *b"CSMDH")?;
    let lines = [(&*severity, message), ("DETAIL", detail), ("HINT", hint)]
        .into_iter()
        .filter(|(_, text)| !text.is_empty());
    let lines: Vec<_> =
        lines.map(|(label, text)| format!("{label}: {}", limits::clip(&text, 1000))).collect();
    Ok(SqlError { code, text: lines.join("\n") })
}
