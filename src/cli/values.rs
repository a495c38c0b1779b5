//! Parsers for the values of options.

use pgduel_model::job::parse_label;
use std::{net::SocketAddr, time::Duration};

pub(super) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("it has no `=`")
}

pub(super) fn range(text: &str) -> Result<(String, String), &'static str> {
    let ends = text.split_once("..").filter(|(from, to)| !from.is_empty() && !to.starts_with('.'));
    let (from, to) = ends.ok_or("expected two commits, as in REL_18_BETA1..master")?;
    Ok((from.to_owned(), if to.is_empty() { "HEAD" } else { to }.to_owned()))
}

pub(super) fn label(text: &str) -> Result<(String, String), String> {
    match parse_label(text)? {
        (key, _) if ["name", "os", "arch"].contains(&&*key) => {
            Err(format!("the agent sets `{key}` itself"))
        }
        label => Ok(label),
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok();
    time.filter(|time| (1..=86_400).contains(&time.as_secs()))
        .ok_or("expected a time from 1s to 24h")
}

pub(super) fn delay(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok();
    time.filter(|time| pgduel_model::limits::DELAY_SECONDS.contains(&time.as_secs_f64()))
        .ok_or("expected a time of up to 10s, such as 2ms")
}

pub(super) fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or("expected a percentage, such as 5 or 5%")
}

pub(super) fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let numeric = text.strip_prefix("localhost:").map(|port| format!("127.0.0.1:{port}"));
    let address = numeric.as_deref().unwrap_or(text).parse::<SocketAddr>().ok();
    address.filter(|address| address.ip().is_loopback()).ok_or(
        "the pages have no TLS, so give a loopback address and port, such as 127.0.0.1:7879. From elsewhere, use an SSH tunnel",
    )
}
