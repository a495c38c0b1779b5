//! What guards an arm's TCP ports, which are open to every local user: a password, and for TLS a certificate.

use super::route::{Address, Route};
use anyhow::Result;
use rustls::{ClientConfig, RootCertStore};
use std::fs::File;
use std::{io::Write, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

/// The first version with SCRAM.
const SCRAM_FROM: u32 = 10;

pub(super) struct Door {
    password: String,
    has_scram: bool,
    tls: Option<Arc<ClientConfig>>,
    /// For each server.
    pub settings: Vec<(&'static str, String)>,
}

impl Door {
    /// Writes its files in `folder`. Call it while acting as the account.
    pub(super) fn new(folder: &Path, has_tls: bool, version: u32) -> Result<Self> {
        let mut settings = vec![("listen_addresses", "127.0.0.1".to_owned())];
        let mut write = |setting: &'static str, text: &str| {
            let path = folder.join(setting);
            settings.push((setting, path.display().to_string()));
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)?
                .write_all(text.as_bytes())
        };
        let has_scram = version >= SCRAM_FROM;
        let (kind, method) = (
            if has_tls { "hostssl" } else { "host" },
            if has_scram { "scram-sha-256" } else { "md5" },
        );
        // The setup may have given other roles a password that is no secret.
        let rule = |database| {
            format!(
                "local {database} all trust\n{kind} {database} postgres 127.0.0.1/32 {method}\n"
            )
        };
        write("hba_file", &["all", "replication"].map(rule).concat())?;
        let mut tls = None;
        if has_tls {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
            write("ssl_cert_file", &made.cert.pem())?;
            write("ssl_key_file", &made.signing_key.serialize_pem())?;
            settings.push(("ssl", "on".into()));
            let mut roots = RootCertStore::empty();
            roots.add(made.cert.der().clone())?;
            let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
            let builder = ClientConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions()?;
            tls = Some(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()));
        }
        let password = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        Ok(Self { password, has_scram, tls, settings })
    }

    pub(super) fn route(&self, address: Address) -> Route {
        Route { address, password: Some(self.password.clone()), tls: self.tls.clone() }
    }

    /// It holds only a hash, since a server may log it.
    pub(super) fn password_sql(&self) -> String {
        use postgres_protocol::password::{md5, scram_sha_256};
        let secret = self.password.as_bytes();
        let hash = if self.has_scram { scram_sha_256(secret) } else { md5(secret, "postgres") };
        format!("ALTER ROLE postgres PASSWORD '{hash}'")
    }
}
