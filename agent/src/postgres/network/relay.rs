//! Delays all that passes to and from an address. It is threads of pgduel, and so needs no root and cannot outlive it.

use super::route::Address;
use crate::account::Account;
use anyhow::{Context, Result};
use socket2::Socket;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener};
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// On its way in one direction, as TCP's window would allow.
const WINDOW_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// A sleep that ends later than this has met a busy core, and says nothing of the timer.
const MOST_OVERSLEEP: Duration = Duration::from_micros(250);

/// It takes connections until it is dropped. Each ends with its server or its client.
pub(super) struct Relay {
    pub address: Address,
    link: Arc<Link>,
}

struct Link {
    target: Address,
    account: Account,
    one_way: Duration,
    /// How much later than asked a sleep usually ends, in nanoseconds.
    oversleep: AtomicU64,
    is_closed: AtomicBool,
}

impl Relay {
    /// It is of the target's kind. `port` names a socket, while the system picks one for TCP.
    pub(super) fn start(
        target: &Address,
        port: u16,
        round_trip: f64,
        account: &Account,
    ) -> Result<Self> {
        let listen = || match target {
            Address::Socket(folder, _) => {
                let address = Address::Socket(folder.clone(), port);
                Ok((Socket::from(UnixListener::bind(address.path())?), address))
            }
            Address::Loopback(_) => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                let address = Address::Loopback(listener.local_addr()?.port());
                Ok((listener.into(), address))
            }
        };
        let (listener, address) =
            account.acting(listen).context("cannot start the relay for `delay`")?;
        let link = Arc::new(Link {
            target: target.clone(),
            account: account.clone(),
            one_way: Duration::from_secs_f64(round_trip / 2.0),
            oversleep: AtomicU64::new(0),
            is_closed: AtomicBool::new(false),
        });
        let relay = Self { address, link: link.clone() };
        spawn(move || {
            while !link.is_closed.load(Relaxed) {
                // A client that cannot be served finds its connection closed, as it would without a relay.
                match listener.accept() {
                    Ok((client, _)) if !link.is_closed.load(Relaxed) => drop(link.serve(client)),
                    _ => thread::sleep(Duration::from_millis(1)),
                }
            }
        })?;
        Ok(relay)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.link.is_closed.store(true, Relaxed);
        let close = || {
            // This wakes the thread that accepts.
            self.address.connect().ok();
            if let Address::Socket(..) = self.address {
                fs::remove_file(self.address.path())?;
            }
            Ok(())
        };
        self.link.account.acting(close).ok();
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().stack_size(128 << 10).spawn(work).map(drop)
}

impl Link {
    fn serve(self: &Arc<Self>, client: Socket) -> Result<()> {
        if let Address::Loopback(_) = self.target {
            client.set_tcp_nodelay(true)?;
        }
        let server = Arc::new(self.account.acting(|| Ok(self.target.connect()?))?);
        let client = Arc::new(client);
        self.carry(client.clone(), server.clone())?;
        Ok(self.carry(server, client)?)
    }

    /// Each chunk is delayed by itself, so that a pipeline waits only once.
    fn carry(self: &Arc<Self>, from: Arc<Socket>, to: Arc<Socket>) -> io::Result<()> {
        let (sender, chunks) = mpsc::channel::<(Instant, Vec<u8>)>();
        let (link, one_way) = (self.clone(), self.one_way);
        let under_way = Arc::new(AtomicUsize::new(0));
        let delivered = under_way.clone();
        spawn(move || {
            for (due, chunk) in chunks {
                link.sleep_until(due);
                // The other direction tells the sender that the receiver has gone.
                (&*to).write_all(&chunk).ok();
                delivered.fetch_sub(chunk.len(), Relaxed);
            }
            to.shutdown(Shutdown::Write).ok();
        })?;
        spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            loop {
                let count = match (&*from).read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => return,
                    Ok(count) => count,
                };
                under_way.fetch_add(count, Relaxed);
                sender.send((Instant::now() + one_way, buffer[..count].to_vec())).ok();
                while under_way.load(Relaxed) > WINDOW_BYTES {
                    thread::sleep(Duration::from_millis(1));
                }
            }
        })
    }

    /// A timer is late by a tenth of a millisecond on some hosts, which would lengthen a short delay.
    fn sleep_until(&self, due: Instant) {
        let usual = Duration::from_nanos(self.oversleep.load(Relaxed));
        let alarm = due - usual;
        if let Some(left) = alarm.checked_duration_since(Instant::now()) {
            thread::sleep(left);
            let usual = (usual * 7 + alarm.elapsed().min(MOST_OVERSLEEP)) / 8;
            self.oversleep.store(usual.as_nanos() as u64, Relaxed);
        }
    }
}
