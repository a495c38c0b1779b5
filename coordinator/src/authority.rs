//! The fleet's own certificate authority. A certificate only gets a party through the handshake;
//! who it is, and whether it is still welcome, is looked up in the store by the certificate's hash.

use anyhow::Result;
use pgduel_model::Digest;
use pgduel_proto::{SERVER_NAME, wire::Enrolment};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

/// Both in PEM.
#[derive(Serialize, Deserialize)]
pub(crate) struct Authority {
    certificate: String,
    key: String,
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn own_params() -> CertificateParams {
    let mut params = named("pgduel authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

impl Authority {
    pub(crate) fn generate() -> Result<Self> {
        let key = KeyPair::generate()?;
        Ok(Self { certificate: own_params().self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// One purpose each, so that no party can pose as the coordinator.
    fn issue(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<(Digest, Enrolment)> {
        params.extended_key_usages = vec![purpose];
        let key = KeyPair::generate()?;
        let certificate =
            params.signed_by(&key, &Issuer::new(own_params(), KeyPair::from_pem(&self.key)?))?;
        let issued = Enrolment {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
            ca: self.certificate.clone(),
        };
        Ok((Digest::of(certificate.der()), issued))
    }

    pub(crate) fn enroll(&self, name: &str) -> Result<(Digest, Enrolment)> {
        self.issue(named(name), ExtendedKeyUsagePurpose::ClientAuth)
    }

    pub(crate) fn server_tls(&self) -> Result<ServerTlsConfig> {
        let params = CertificateParams::new(
            [SERVER_NAME, "localhost", "127.0.0.1", "::1"].map(String::from),
        )?;
        let (_, own) = self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)?;
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(own.certificate, own.key));
        Ok(tls.client_ca_root(Certificate::from_pem(own.ca)).timeout(Duration::from_secs(10)))
    }
}
