//! A session's bytes, plain or under TLS, without ever blocking.

use super::network::Route;
use anyhow::{Result, ensure};
use bytes::{Buf, BytesMut};
use rustix::event::{PollFd, PollFlags, poll};
use rustls::ClientConnection;
use socket2::Socket;
use std::io::{self, ErrorKind, Read, Write};
use std::{net::IpAddr, net::Ipv4Addr, time::Duration};

const TRY_AGAIN: [ErrorKind; 2] = [ErrorKind::WouldBlock, ErrorKind::Interrupted];
/// Over the longest delay.
const LONGEST_GREETING: Duration = Duration::from_secs(30);

pub(super) struct Wire {
    pub socket: Socket,
    tls: Option<Box<ClientConnection>>,
    buffer: Vec<u8>,
}

/// `None` where it would have to wait.
fn now<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|it| if TRY_AGAIN.contains(&it.kind()) { Ok(None) } else { Err(it) })
}

impl Wire {
    pub(super) fn open(route: &Route) -> Result<Self> {
        let (mut socket, mut tls) = (route.address.connect()?, None);
        if let Some(config) = &route.tls {
            let (mut request, mut answer) = (BytesMut::new(), [0]);
            postgres_protocol::message::frontend::ssl_request(&mut request);
            socket.set_read_timeout(Some(LONGEST_GREETING))?;
            socket.write_all(&request).and_then(|()| socket.read_exact(&mut answer))?;
            ensure!(answer == *b"S", "the server refuses TLS");
            let name = IpAddr::from(Ipv4Addr::LOCALHOST).into();
            tls = Some(Box::new(ClientConnection::new(config.clone(), name)?));
        }
        socket.set_nonblocking(true)?;
        Ok(Self { socket, tls, buffer: vec![0; 1 << 16] })
    }

    /// Adds what has come. Fails once the other side has closed.
    pub(super) fn read(&mut self, unread: &mut BytesMut) -> io::Result<()> {
        let Some(count) = now(self.socket.read(&mut self.buffer))? else { return Ok(()) };
        let mut bytes = &self.buffer[..count];
        match &mut self.tls {
            _ if count == 0 => return Err(ErrorKind::UnexpectedEof.into()),
            None => unread.extend_from_slice(bytes),
            Some(tls) => {
                // It takes nothing more once the server has said goodbye.
                while !bytes.is_empty() && tls.read_tls(&mut bytes)? > 0 {
                    let state = tls.process_new_packets().map_err(io::Error::other)?;
                    let start = unread.len();
                    unread.resize(start + state.plaintext_bytes_to_read(), 0);
                    tls.reader().read_exact(&mut unread[start..])?;
                }
            }
        }
        Ok(())
    }

    /// Takes as much as the socket will.
    pub(super) fn write(&mut self, unsent: &mut BytesMut) -> io::Result<()> {
        loop {
            let sent = match &mut self.tls {
                None if unsent.is_empty() => None,
                None => now(self.socket.write(unsent))?.inspect(|count| unsent.advance(*count)),
                Some(tls) => {
                    let taken = tls.writer().write(unsent)?;
                    unsent.advance(taken);
                    if tls.wants_write() { now(tls.write_tls(&mut self.socket))? } else { None }
                }
            };
            if sent.is_none() {
                return Ok(());
            }
        }
    }

    /// True once the socket is ready. Only Linux waits for less than a millisecond.
    pub(super) fn wait(&self, has_unsent: bool, longest: Duration) -> Result<bool> {
        let is_writing = self.tls.as_ref().map_or(has_unsent, |tls| tls.wants_write());
        let writing = if is_writing { PollFlags::OUT } else { PollFlags::empty() };
        let mut socket = [PollFd::new(&self.socket, PollFlags::IN | writing)];
        match poll(&mut socket, Some(&longest.try_into()?)) {
            Ok(ready) => Ok(ready > 0),
            Err(rustix::io::Errno::INTR) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
