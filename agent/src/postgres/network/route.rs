//! A way to a server.

use rustls::ClientConfig;
use socket2::Socket;
use std::net::{Ipv4Addr, TcpStream};
use std::{io, os::unix::net::UnixStream, path::PathBuf, sync::Arc};

#[derive(Clone)]
pub(crate) enum Address {
    /// In this folder. The port only names it.
    Socket(PathBuf, u16),
    Loopback(u16),
}

#[derive(Clone)]
pub(crate) struct Route {
    pub address: Address,
    pub password: Option<String>,
    pub tls: Option<Arc<ClientConfig>>,
}

impl Address {
    /// As libpq takes it.
    pub(super) fn host(&self) -> String {
        match self {
            Self::Socket(folder, _) => folder.display().to_string(),
            Self::Loopback(_) => Ipv4Addr::LOCALHOST.to_string(),
        }
    }

    pub(crate) fn port(&self) -> u16 {
        let (Self::Socket(_, port) | Self::Loopback(port)) = self;
        *port
    }

    pub(crate) fn path(&self) -> PathBuf {
        PathBuf::from(self.host()).join(format!(".s.PGSQL.{}", self.port()))
    }

    /// Call it while acting as the account.
    pub(crate) fn connect(&self) -> io::Result<Socket> {
        let Self::Loopback(port) = self else {
            return UnixStream::connect(self.path()).map(Socket::from);
        };
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, *port))?;
        stream.set_nodelay(true).map(|()| stream.into())
    }
}

impl Route {
    pub(super) fn plain(address: Address) -> Self {
        Self { address, password: None, tls: None }
    }

    /// For libpq.
    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        let mut all =
            vec![("PGHOST", self.address.host()), ("PGPORT", self.address.port().to_string())];
        if let Some(password) = &self.password {
            let tls = if self.tls.is_some() { "require" } else { "disable" };
            all.extend([
                ("PGPASSWORD", password.clone()),
                ("PGSSLMODE", tls.into()),
                ("PGGSSENCMODE", "disable".into()),
            ]);
        }
        all
    }
}
