//! How the servers and clients of one running arm reach each other, and no other arm's.

mod door;
mod relay;
mod route;

pub(crate) use route::{Address, Route};

use crate::{account::Account, workspace::Workspace};
use anyhow::Result;
use door::Door;
use pgduel_model::plan::{Network, Servers, Transport};
use relay::Relay;
use std::net::{Ipv4Addr, TcpListener};
use std::{fs, path::PathBuf, sync::Arc};

const FIRST_PORT: u16 = 5432;
/// More than all arms and the pacer.
const SLOTS: u16 = 64;

pub(crate) struct Wiring {
    /// Tells apart the arms that run at the same time.
    slot: u16,
    folder: PathBuf,
    account: Account,
    names: Vec<String>,
    /// By server: its own socket, which pgduel's questions take.
    sockets: Vec<Address>,
    /// By server: the way of a client, without the delay and with it.
    routes: Vec<[Route; 2]>,
    /// From each server to each.
    peers: Vec<Vec<Address>>,
    door: Option<Door>,
    _relays: Vec<Relay>,
}

/// One server's place in the wiring.
#[derive(Clone)]
pub(crate) struct Plug {
    pub wiring: Arc<Wiring>,
    pub server: usize,
}

impl Wiring {
    /// `version` is the servers'.
    pub(crate) fn new(
        workspace: &Workspace,
        slot: usize,
        servers: &Servers,
        network: Network,
        version: u32,
    ) -> Result<Arc<Self>> {
        let (slot, account) = (slot as u16, &workspace.account);
        let folder = workspace.scratch(&format!("running-{slot}"));
        workspace.remove(&folder)?;
        let door = account.acting(|| {
            fs::create_dir_all(folder.join("programs"))?;
            let door = || Door::new(&folder, network.transport == Transport::Tls, version);
            (network.transport != Transport::Socket).then(door).transpose()
        })?;
        let mut names = (FIRST_PORT + slot..).step_by(SLOTS.into());
        let mut name = || names.next().expect("the range is endless");
        // They are held to the end, so that no relay takes one.
        let (mut reserved, mut sockets) = (Vec::new(), Vec::new());
        for _ in servers.iter() {
            let listener =
                door.as_ref().map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose()?;
            let port = listener.as_ref().map(TcpListener::local_addr).transpose()?;
            sockets.push(Address::Socket(
                workspace.sockets.clone(),
                port.map_or_else(&mut name, |it| it.port()),
            ));
            reserved.push(listener);
        }
        let mut relays = Vec::new();
        let mut delayed = |target: &Address, seconds: f64| {
            if seconds == 0.0 {
                return anyhow::Ok(target.clone());
            }
            let relay = Relay::start(target, name(), seconds, account)?;
            let address = relay.address.clone();
            relays.push(relay);
            Ok(address)
        };
        let (mut routes, mut peers) = (Vec::new(), Vec::new());
        for (from, own) in sockets.iter().enumerate() {
            let near = match &door {
                Some(door) => door.route(Address::Loopback(own.port())),
                None => Route::plain(own.clone()),
            };
            let far =
                Route { address: delayed(&near.address, network.delay_seconds)?, ..near.clone() };
            routes.push([near, far]);
            let to_peer = |(to, socket): (usize, &Address)| {
                let seconds = servers[from].delay_seconds + servers[to].delay_seconds;
                delayed(socket, if to == from { 0.0 } else { seconds })
            };
            peers.push(sockets.iter().enumerate().map(to_peer).collect::<Result<_>>()?);
        }
        let (names, account) =
            (servers.iter().map(|it| it.name.clone()).collect(), account.clone());
        let wiring =
            Self { slot, folder, account, names, sockets, routes, peers, door, _relays: relays };
        wiring.name_databases(&vec!["postgres"; servers.len()])?;
        Ok(Arc::new(wiring))
    }

    pub(crate) fn plug(self: &Arc<Self>, server: usize) -> Plug {
        Plug { wiring: self.clone(), server }
    }

    /// From the servers' side, or else from the clients'.
    fn service_file(&self, from: Option<usize>) -> PathBuf {
        self.folder.join(from.map_or("services".into(), |server| format!("services-{server}")))
    }

    /// Says, by server, to which database `service=NAME` leads. A fixture can hold that name, but no address.
    pub(crate) fn name_databases(&self, databases: &[&str]) -> Result<()> {
        let write = |from: Option<usize>| {
            let service = |(to, (name, database)): (usize, (&String, &&str))| {
                let address =
                    from.map_or(&self.routes[to][1].address, |from| &self.peers[from][to]);
                let (host, port, database) =
                    (address.host(), address.port(), database.replace('\n', " "));
                format!("[{name}]\nhost={host}\nport={port}\nuser=postgres\ndbname={database}\n")
            };
            let text: String = self.names.iter().zip(databases).enumerate().map(service).collect();
            // A server may read it at any time.
            let (path, new) = (self.service_file(from), self.folder.join("new-services"));
            fs::write(&new, text).and_then(|()| fs::rename(new, path))
        };
        self.account
            .acting(|| Ok((0..self.names.len()).map(Some).chain([None]).try_for_each(write)?))
    }

    /// What every server but a standby must run before a client can come by TCP.
    pub(crate) fn password_sql(&self) -> Option<String> {
        self.door.as_ref().map(Door::password_sql)
    }
}

impl Plug {
    /// For a server that has no peers, and only its socket.
    pub(crate) fn alone(workspace: &Workspace, slot: usize) -> Result<Self> {
        Ok(Wiring::new(workspace, slot, &Servers::default(), Network::default(), 0)?.plug(0))
    }

    pub(crate) fn socket(&self) -> &Address {
        &self.wiring.sockets[self.server]
    }

    pub(crate) fn own_route(&self) -> Route {
        Route::plain(self.socket().clone())
    }

    pub(crate) fn undelayed_route(&self) -> &Route {
        &self.wiring.routes[self.server][0]
    }

    pub(crate) fn client_route(&self) -> &Route {
        &self.wiring.routes[self.server][1]
    }

    pub(crate) fn own_services(&self) -> PathBuf {
        self.wiring.service_file(Some(self.server))
    }

    pub(crate) fn client_services(&self) -> PathBuf {
        self.wiring.service_file(None)
    }

    /// Where the programs of all the arm's servers run. It starts empty.
    pub(crate) fn program_folder(&self) -> PathBuf {
        self.wiring.folder.join("programs")
    }

    pub(crate) fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.wiring
            .door
            .iter()
            .flat_map(|door| &door.settings)
            .map(|(name, value)| (*name, &**value))
    }

    /// For the names of logs.
    pub(crate) fn label(&self) -> String {
        let Wiring { slot, names, .. } = &*self.wiring;
        if self.server == 0 { slot.to_string() } else { format!("{slot}-{}", names[self.server]) }
    }
}
