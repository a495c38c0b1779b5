//! The one file that lets a party reach a coordinator.

use anyhow::{Context, Result, bail, ensure};
use pgduel_model::limits;
use serde::{Deserialize, Serialize};
use std::fmt;
use tonic::transport::Uri;

const FORMAT: u32 = 1;

/// The coordinator's certificate carries this name, so it holds at any address and through any tunnel.
pub const SERVER_NAME: &str = "pgduel-coordinator";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Party {
    Agent,
    User,
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Agent { "agent" } else { "user" })
    }
}

impl std::str::FromStr for Party {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Agent, Self::User]
            .into_iter()
            .find(|party| party.to_string() == text)
            .ok_or("expected `agent` or `user`")
    }
}

/// TOML that is also a valid PEM bundle, with the party's own certificate first.
#[derive(Serialize, Deserialize)]
pub struct Credentials {
    format: u32,
    pub role: Party,
    pub name: String,
    pub url: String,
    pub(crate) certificate: String,
    pub(crate) key: String,
    pub(crate) ca: String,
}

impl Credentials {
    pub fn new(
        request: &crate::wire::PartyRef,
        url: String,
        issued: crate::wire::Enrolment,
    ) -> Result<Self> {
        let crate::wire::Enrolment { certificate, key, ca } = issued;
        let role = request.role.parse().map_err(anyhow::Error::msg)?;
        Ok(Self { format: FORMAT, role, name: request.name.clone(), url, certificate, key, ca })
    }

    pub fn parse(text: &str) -> Result<Self> {
        // TOML's own message would quote the line, which may be the key.
        let credentials: Self = toml::from_str(text)
            .ok()
            .context("it is not a file from `pgduel enroll`, or it is cut short")?;
        ensure!(
            credentials.format == FORMAT,
            "it has format {}; upgrade pgduel",
            credentials.format
        );
        limits::check_name(&credentials.name).map_err(anyhow::Error::msg)?;
        Ok(Self { url: Self::check_url(&credentials.url)?, ..credentials })
    }

    pub fn to_text(&self) -> String {
        toml::to_string(self).expect("credentials are plain values")
    }

    /// Takes `https://HOST:PORT` or `HOST:PORT`.
    pub fn check_url(text: &str) -> Result<String> {
        let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
        match url.parse::<Uri>() {
            Ok(uri)
                if uri.scheme_str() == Some("https")
                    && uri.path() == "/"
                    // A port that is out of range reads as none.
                    && (uri.port_u16() > Some(0) || uri.authority().map(|it| it.as_str()) == uri.host())
                    && uri.host().is_some_and(|host| !host.is_empty()) =>
            {
                Ok(url)
            }
            _ => {
                bail!("`{text}` is not a coordinator's URL, such as https://bench.example.org:7878")
            }
        }
    }
}
