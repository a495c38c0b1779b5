//! A TCP relay on loopback whose connections can be cut or left to hang.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

pub(crate) struct Proxy {
    pub address: String,
    sockets: Arc<Mutex<Vec<TcpStream>>>,
    /// Connections from an earlier era pass nothing on, and never close.
    era: Arc<AtomicUsize>,
}

impl Proxy {
    pub(crate) fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap().to_string(),
            sockets: Arc::default(),
            era: Arc::default(),
        };
        let (target, sockets, era) = (target.to_owned(), proxy.sockets.clone(), proxy.era.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&target) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (from, to, era) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), era.clone());
                    std::thread::spawn(move || relay(from, to, &era));
                }
                sockets.lock().unwrap().extend([near, far]);
            }
        });
        proxy
    }

    pub(crate) fn cut(&self) {
        self.sockets
            .lock()
            .unwrap()
            .drain(..)
            .for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    pub(crate) fn hang(&self) {
        self.era.fetch_add(1, SeqCst);
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, era: &AtomicUsize) {
    let (born, mut buffer) = (era.load(SeqCst), [0; 16_384]);
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if era.load(SeqCst) == born && to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    if era.load(SeqCst) == born {
        to.shutdown(Shutdown::Both).ok();
    }
}
