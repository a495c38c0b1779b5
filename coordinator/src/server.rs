//! A running coordinator: it holds the store and serves it.

use crate::store::{Holder, OpenError, Store};
use crate::{hub::Hub, rpc, web};
use anyhow::Context;
use pgduel_proto::Connection;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, sync::Arc, time::Duration};
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, UnixListener},
    sync::watch,
    task::JoinSet,
};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::service::InterceptorLayer;
use tonic::transport::{Server, server::TcpIncoming};

/// macOS allows no more.
const SOCKET_PATH_BYTES: usize = 103;
const SOCKET_FOLDER_PREFIX: &str = "pgduel-socket-";

/// Why a process holds the store.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// For one short command. Others wait for the store rather than rely on this process.
    Command,
    /// For as long as a job takes. Others may read through it.
    Run,
    /// For a fleet, with the time for which a silent agent keeps its task.
    Fleet { lease: Duration },
}

pub struct Coordinator {
    hub: Arc<Hub>,
    socket: PathBuf,
    lease: Duration,
    stop: watch::Sender<()>,
    servers: JoinSet<()>,
    _socket_folder: Option<TempDir>,
}

impl Coordinator {
    /// Takes the store in `dir`, and serves it on a Unix socket that only this user can reach.
    pub fn start(dir: &Path, role: Role) -> Result<Self, OpenError> {
        let store = Store::open(dir)?;
        Ok(Self::serve(store, dir, role).context("cannot serve the store")?)
    }

    fn serve(store: Store, dir: &Path, role: Role) -> anyhow::Result<Self> {
        let (socket, socket_folder) = socket_path(dir, store.lock.previous.as_ref())?;
        let listener = UnixListener::bind(&socket)?;
        let lease = match role {
            Role::Fleet { lease } => lease,
            // Without a port, the fleet's agents cannot be expected back.
            Role::Command | Role::Run => Duration::from_secs(u32::MAX.into()),
        };
        let hub = Arc::new(Hub::new(store, lease)?);
        if role != Role::Command {
            let holder = Holder {
                pid: std::process::id(),
                is_lasting: role != Role::Run,
                socket: socket.clone(),
            };
            hub.store.lock.announce(&holder)?;
        }
        let mut coordinator = Self {
            hub,
            socket,
            lease,
            stop: watch::Sender::new(()),
            servers: JoinSet::new(),
            _socket_folder: socket_folder,
        };
        let router = Server::builder()
            .layer(InterceptorLayer::new(rpc::as_owner))
            .add_routes(rpc::routes(coordinator.hub.clone())?);
        let serving = router.serve_with_incoming_shutdown(
            UnixListenerStream::new(listener),
            coordinator.stopping(),
        );
        coordinator.servers.spawn(async { drop(serving.await) });
        Ok(coordinator)
    }

    /// Also serves a TCP port, under mutual TLS, and starts to watch the leases.
    pub fn listen(&mut self, listener: TcpListener) -> anyhow::Result<()> {
        let hub = self.hub.clone();
        let ping = (self.lease / 6).clamp(Duration::from_secs(1), Duration::from_secs(10));
        let router = Server::builder()
            .tls_config(hub.authority()?.server_tls()?)?
            .http2_keepalive_interval(Some(ping))
            .http2_keepalive_timeout(Some(2 * ping))
            .layer(InterceptorLayer::new(move |request| rpc::by_certificate(&hub, request)))
            .add_routes(rpc::routes(self.hub.clone())?);
        let serving = router.serve_with_incoming_shutdown(
            TcpIncoming::from(listener).with_nodelay(Some(true)),
            self.stopping(),
        );
        self.servers.spawn(async { drop(serving.await) });
        let (hub, stopping) = (self.hub.clone(), self.stopping());
        self.servers.spawn(async move {
            tokio::select! {
                () = keep_ticking(hub, ping) => {}
                () = stopping => {}
            }
        });
        Ok(())
    }

    /// Also serves the web pages, without TLS: the listener must be on loopback.
    pub fn show(&mut self, listener: TcpListener, token: Option<web::Token>) {
        let serving = axum::serve(listener, web::routes(self.hub.clone(), token));
        let serving = serving.with_graceful_shutdown(self.stopping());
        self.servers.spawn(async { drop(serving.await) });
    }

    fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut stop = self.stop.subscribe();
        async move { drop(stop.changed().await) }
    }

    pub fn connect(&self) -> anyhow::Result<Connection> {
        Connection::local(&self.socket)
    }

    /// Resolves if the store can no longer be written.
    pub async fn failure(&self) -> anyhow::Error {
        let mut broken = self.hub.broken.subscribe();
        let failure =
            broken.wait_for(Option::is_some).await.ok().and_then(|failure| failure.clone());
        anyhow::Error::msg(failure.unwrap_or_default())
    }

    /// Gives requests in flight a moment to finish, and lets go of the store.
    pub async fn stop(mut self) {
        self.stop.send_replace(());
        let drained = async { while self.servers.join_next().await.is_some() {} };
        tokio::time::timeout(Duration::from_secs(1), drained).await.ok();
    }
}

async fn keep_ticking(hub: Arc<Hub>, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let hub = hub.clone();
        tokio::task::spawn_blocking(move || hub.tick()).await.ok();
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        fs::remove_file(&self.socket).ok();
    }
}

/// Inside the store's private folder if that path is short enough, else in a private one in /tmp.
fn socket_path(dir: &Path, killed: Option<&Holder>) -> anyhow::Result<(PathBuf, Option<TempDir>)> {
    if let Some(Holder { socket, .. }) = killed
        && let Some(folder) = socket.parent()
        && folder.to_string_lossy().starts_with(&format!("/tmp/{SOCKET_FOLDER_PREFIX}"))
    {
        fs::remove_file(socket).and_then(|()| fs::remove_dir(folder)).ok();
    }
    let path = dir.join("store/socket");
    if path.to_str().is_some_and(|path| path.len() <= SOCKET_PATH_BYTES) {
        fs::remove_file(&path).ok();
        return Ok((path, None));
    }
    let private = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new()
        .prefix(SOCKET_FOLDER_PREFIX)
        .permissions(private)
        .tempdir_in("/tmp")?;
    Ok((folder.path().join("socket"), Some(folder)))
}
