//! Tarballs and patches from the web.

use anyhow::{Context, Result, ensure};
use pgduel_model::{Digest, limits, without_secrets};
use pgduel_proto::Files;
use std::time::Duration;
use ureq::tls::{RootCerts, TlsConfig};

const RELEASES: &str = "https://ftp.postgresql.org/pub/source";

fn get(url: &str) -> Result<ureq::Body> {
    let agent = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_recv_response(Some(Duration::from_secs(60)))
        .timeout_recv_body(Some(Duration::from_secs(3600)))
        .build();
    Ok(agent.new_agent().get(url).call()?.into_body())
}

/// Gives the body to `take`.
fn download<T>(url: &str, take: impl FnOnce(ureq::Body) -> Result<T>) -> Result<T> {
    let of_body = |error: anyhow::Error| match error.downcast::<std::io::Error>() {
        Ok(error) => ureq::Error::from(error).into(),
        Err(other) => other,
    };
    let taken = get(url).and_then(|body| take(body).map_err(of_body));
    taken.with_context(|| format!("cannot download {}", without_secrets(url)))
}

pub(super) fn file(url: &str, files: &Files) -> Result<Digest> {
    download(url, |body| {
        Ok(files.add(body.into_with_config().limit(limits::UPLOAD_BYTES).reader())?)
    })
}

pub(super) fn bytes(url: &str, limit: u64) -> Result<Vec<u8>> {
    download(url, |body| crate::input::take_limited(body.into_reader(), limit, "it"))
}

/// `PGDUEL_MIRROR` stands in for postgresql.org's source folder.
pub(super) fn release(version: &str, files: &Files) -> Result<Digest> {
    let is_version = version.starts_with(|c: char| c.is_ascii_digit())
        && version.contains(|c: char| !c.is_ascii_digit())
        && version.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    ensure!(is_version, "`release:` takes a full version, such as release:18.6 or release:19beta1");
    let mirror = std::env::var("PGDUEL_MIRROR").unwrap_or_else(|_| RELEASES.into());
    let url = format!("{}/v{version}/postgresql-{version}.tar.bz2", mirror.trim_end_matches('/'));
    let digest = file(&url, files)?;
    let published = get(&format!("{url}.sha256")).and_then(|mut body| Ok(body.read_to_string()?));
    let published =
        published.with_context(|| format!("cannot download the checksum of release {version}"))?;
    ensure!(
        published.starts_with(&digest.to_string()),
        "the download of release {version} does not match its published checksum"
    );
    Ok(digest)
}

pub(super) fn is_network_trouble(error: &anyhow::Error) -> bool {
    use ureq::Error::{BadUri, BodyExceedsLimit, Http, StatusCode};
    error.downcast_ref().is_some_and(|error| {
        !matches!(error, StatusCode(400..500) | BadUri(_) | Http(_) | BodyExceedsLimit(_))
    })
}
