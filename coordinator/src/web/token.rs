//! Every user of the machine can reach a loopback port, and so can every job. So the pages ask for a token.

use anyhow::{Context, Result};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use pgduel_model::Digest;
use pgduel_proto::scratch;
use std::os::unix::fs::MetadataExt;
use std::{fs, io::Write, path::Path};

const FILE: &str = "http-token";
const IN_QUERY: &str = "token=";
const REFUSAL: &str = "These pages need a token. Open the link that the coordinator has printed, \
                       or add ?token= and the content of the file http-token in its --dir.\n";

#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// The same at every start, unless its file is gone or others could read it.
    pub fn kept_in(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        let is_private = path.symlink_metadata().is_ok_and(|file| {
            file.uid() == nix::unistd::Uid::effective().as_raw() && file.mode() & 0o077 == 0
        });
        let kept = is_private.then(|| fs::read_to_string(&path).ok()?.trim().parse().ok());
        let make = || {
            let mut random = [0; 32];
            getrandom::fill(&mut random).map_err(anyhow::Error::msg)?;
            let (token, mut file) = (Digest::of(random), scratch::file(dir)?);
            writeln!(file, "{token}")?;
            file.persist(&path)?;
            anyhow::Ok(token)
        };
        let token = kept.flatten().map_or_else(make, Ok);
        Ok(Self(token.with_context(|| format!("cannot write {}", path.display()))?.to_string()))
    }

    /// What follows the address in a link to the first page.
    pub fn link(&self) -> String {
        format!("/?{IN_QUERY}{}", self.0)
    }

    /// By their hashes, so that the time taken tells nothing of the token.
    fn is(&self, given: &str) -> bool {
        Digest::of(given.trim()) == Digest::of(&self.0)
    }

    /// A browser keeps one set of cookies for all ports, and so for all coordinators.
    fn cookie(&self) -> String {
        format!("pgduel-{}={}; Path=/; HttpOnly; SameSite=Lax", Digest::of(&self.0).short(), self.0)
    }

    fn is_among(&self, headers: &HeaderMap) -> bool {
        let all = |name| headers.get_all(name).into_iter().filter_map(|it| it.to_str().ok());
        let bearers = all(header::AUTHORIZATION)
            .filter_map(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let cookies = all(header::COOKIE)
            .flat_map(|list| list.split(';'))
            .filter_map(|it| it.split_once('='));
        bearers.chain(cookies).any(|(_, given)| self.is(given))
    }
}

pub(super) async fn ask(
    State(token): State<Option<Token>>,
    mut request: Request,
    next: Next,
) -> Response {
    let uri = request.uri().clone();
    let (given, others): (Vec<_>, Vec<_>) =
        uri.query().unwrap_or_default().split('&').partition(|pair| pair.starts_with(IN_QUERY));
    if let Ok(without) = format!("{}?{}", uri.path(), others.join("&")).parse() {
        *request.uri_mut() = without;
    }
    let Some(token) = token else { return next.run(request).await };
    let is_in_query = given.iter().any(|pair| token.is(&pair[IN_QUERY.len()..]));
    if !is_in_query && !token.is_among(request.headers()) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], REFUSAL)
            .into_response();
    }
    let mut response = next.run(request).await;
    let cookie = HeaderValue::try_from(token.cookie()).ok().filter(|_| is_in_query);
    response.headers_mut().extend(cookie.map(|cookie| (header::SET_COOKIE, cookie)));
    response
}
