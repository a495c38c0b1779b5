//! A connection for steps, driven from the calling thread: no runtime stands between a reply and the clock,
//! a statement can be waited for in slices, and rows are dropped as they arrive.

use super::error::{Lost, SqlError};
use super::{answer::Answer, network::Route, queries::Queries, wire::Wire};
use crate::cancel::{CHECK_EVERY, Cancel};
use anyhow::{Context, Result};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use nix::unistd::Pid;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::backend::{ErrorFields, Message};
use postgres_protocol::message::frontend;
use std::time::{Duration, Instant};

const MAX_NOTICE_BYTES: usize = 16 << 20;

/// What a statement gave, as far as any metric needs it.
#[derive(Default)]
pub(crate) struct Reply {
    /// The first column of the first row; `Some(None)` for NULL.
    pub first_value: Option<Option<String>>,
    pub rows: u64,
    /// Of all rows, in any order; only where the session hashes them.
    pub rows_hash: u64,
    pub notices: Vec<String>,
    /// The first column, only for [`Session::lines`].
    lines: Option<Vec<String>>,
    /// All notices, also those beyond the limit that were dropped.
    notice_bytes: usize,
}

impl Reply {
    /// Equal for equal replies, and quick to take.
    pub(crate) fn gist(&self) -> u64 {
        let value = self.first_value.iter().flatten().next();
        let start = value.map(|it| &it.as_bytes()[..it.len().min(256)]);
        crate::hash((self.rows, start))
    }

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
    wire: Wire,
    password: Vec<u8>,
    scram: Option<sasl::ScramSha256>,
    cancel: Cancel,
    /// When whatever it waits for has timed out.
    pub deadline: Option<Instant>,
    pub hashes_rows: bool,
    /// Takes in every row and tag, for as long as it is there.
    pub answer: Option<Answer>,
    /// No statement has yet warmed its backend's caches.
    pub is_fresh: bool,
    pub is_in_transaction: bool,
    rows_to_copy: Option<String>,
    unsent: BytesMut,
    unread: BytesMut,
    pid: i32,

    reply: Reply,
    error: Option<SqlError>,
}

impl Session {
    pub(super) fn open(
        route: &Route,
        login: &super::Login,
        cancel: &Cancel,
        deadline: Instant,
    ) -> Result<Self> {
        let mut session = Self {
            wire: Wire::open(route)?,
            password: route.password.clone().unwrap_or_default().into(),
            scram: None,
            cancel: cancel.clone(),
            deadline: Some(deadline),
            hashes_rows: false,
            answer: None,
            is_fresh: true,
            is_in_transaction: false,
            rows_to_copy: None,
            unsent: BytesMut::new(),
            unread: BytesMut::new(),
            pid: 0,

            reply: Reply::default(),
            error: None,
        };
        let parameters = [
            ("user", super::USER),
            ("database", &login.database),
            ("options", &login.options()),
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

    /// For a connection that only stays open from now on.
    pub(super) fn into_socket(self) -> socket2::Socket {
        self.wire.socket
    }

    pub(crate) fn execute(&mut self, sql: &str) -> Result<Reply> {
        self.send(sql)?;
        self.finish()
    }

    pub(crate) fn lines(&mut self, sql: &str) -> Result<Vec<String>> {
        self.reply.lines = Some(Vec::new());
        Ok(self.execute(sql)?.lines.unwrap_or_default())
    }

    pub(crate) fn send(&mut self, sql: &str) -> Result<()> {
        self.is_fresh &= sql.is_empty();
        let (command, rows) = pgduel_model::sql::inline_data(sql).unzip();
        self.rows_to_copy = rows.map(str::to_owned);
        frontend::query(command.unwrap_or(sql), &mut self.unsent)?;
        self.write()
    }

    fn finish(&mut self) -> Result<Reply> {
        loop {
            let pause = Instant::now() + CHECK_EVERY;
            if let Some(reply) = self.poll(self.deadline.unwrap_or(pause).min(pause))? {
                return Ok(reply);
            }
            self.check()?;
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        super::error::check_deadline(self.deadline).and_then(|()| self.cancel.check())
    }

    /// Whether it is the backend that waits for pgduel.
    pub(crate) fn is_ready(&self) -> Result<bool> {
        self.wire.wait(!self.unsent.is_empty(), Duration::ZERO)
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
            self.wire.wait(!self.unsent.is_empty(), left)?;
            self.wire.read(&mut self.unread).map_err(|_| self.lost())?;
        }
    }

    fn lost(&mut self) -> anyhow::Error {
        match self.error.take() {
            Some(fatal) => anyhow::Error::new(fatal).context(Lost),
            None => Lost.into(),
        }
    }

    fn write(&mut self) -> Result<()> {
        self.wire.write(&mut self.unsent).map_err(|_| self.lost())
    }

    fn authenticate(&mut self, message: Message) -> Result<()> {
        let unasked = "the server is out of step with its own authentication";
        match message {
            Message::AuthenticationMd5Password(challenge) => {
                let hash = md5_hash(super::USER.as_bytes(), &self.password, challenge.salt());
                frontend::password_message(hash.as_bytes(), &mut self.unsent)?;
            }
            Message::AuthenticationSasl(_) => {
                let scram =
                    sasl::ScramSha256::new(&self.password, sasl::ChannelBinding::unsupported());
                let first = self.scram.insert(scram).message();
                frontend::sasl_initial_response(sasl::SCRAM_SHA_256, first, &mut self.unsent)?;
            }
            Message::AuthenticationSaslContinue(challenge) => {
                let scram = self.scram.as_mut().context(unasked)?;
                scram.update(challenge.data())?;
                frontend::sasl_response(scram.message(), &mut self.unsent)?;
            }
            Message::AuthenticationSaslFinal(proof) => {
                self.scram.take().context(unasked)?.finish(proof.data())?;
            }
            _ => {}
        }
        Ok(())
    }

    /// True at the end of a statement.
    fn receive(&mut self, message: Message) -> Result<bool> {
        if let Some(answer) = &mut self.answer {
            take_in(answer, &message)?;
        }
        match message {
            Message::ReadyForQuery(ready) => {
                self.is_in_transaction = ready.status() != b'I';
                return Ok(true);
            }
            Message::BackendKeyData(key) => self.pid = key.process_id(),
            Message::DataRow(row) => {
                if self.reply.first_value.is_none() || self.reply.lines.is_some() {
                    let range = row.ranges().next()?.flatten();
                    let value = range
                        .map(|range| String::from_utf8_lossy(&row.buffer()[range]).into_owned());
                    self.reply.lines.iter_mut().for_each(|lines| lines.extend(value.clone()));
                    self.reply.first_value.get_or_insert(value);
                }
                self.count_row(row.buffer());
            }
            Message::CopyData(row) => self.count_row(row.data()),
            Message::NoticeResponse(notice) if !self.reply.dropped_notices() => {
                let [text] = fields(notice.fields(), *b"M")?;
                self.reply.notice_bytes += text.len() + size_of::<String>();
                self.reply.notices.push(text);
            }
            Message::ErrorResponse(error) => {
                let fields = fields(error.fields(), *b"CSMDH")?;
                self.error = Some(SqlError::new(fields.each_ref().map(String::as_str)));
            }
            Message::CopyInResponse(_) => match self.rows_to_copy.take() {
                Some(rows) => {
                    frontend::CopyData::new(rows.as_bytes())?.write(&mut self.unsent);
                    frontend::copy_done(&mut self.unsent);
                }
                None => frontend::copy_fail(
                    "pgduel sends no COPY data but the lines after the statement, up to one with \\.",
                    &mut self.unsent,
                )?,
            },
            other => self.authenticate(other)?,
        }
        Ok(false)
    }

    fn count_row(&mut self, row: &[u8]) {
        self.reply.rows += 1;
        if self.hashes_rows {
            let hash = crate::hash(row);
            self.reply.rows_hash = self.reply.rows_hash.wrapping_add(hash);
        }
    }
}

fn take_in(answer: &mut Answer, message: &Message) -> Result<()> {
    match message {
        Message::RowDescription(row) => answer.describe(
            row.fields().map(|field| Ok(field.type_oid())).collect::<Vec<_>>()?.into_iter(),
        ),
        Message::DataRow(row) => {
            let values = row.ranges().map(|range| Ok(range.map(|range| &row.buffer()[range])));
            answer.add_row(&values.collect::<Vec<_>>()?)
        }
        Message::CopyData(row) => answer.add_row(&[Some(row.data())]),
        Message::CommandComplete(command) => answer.add_tag(command.tag()?),
        _ => {}
    }
    Ok(())
}

impl Queries for Session {
    fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.execute(sql)?.first_value.flatten().unwrap_or_default())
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
