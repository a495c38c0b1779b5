//! The places in a URL that may hold a password or a token.

use super::MASK;
use regex::{Captures, Regex, regex};

/// `scheme://...`, or git's `user:password@host:path`.
fn any_url() -> &'static Regex {
    regex!(r#"([A-Za-z][A-Za-z0-9+.-]*://)([^\s"']+)|[^\s"':/@=]+:[^\s"'/@]+@([\w.-]+:)"#)
}

/// A source's address without its secrets, in a form that may still be fetched.
pub fn public_address(url: &str) -> String {
    super::without_secrets(url).replace(&format!("?{MASK}"), "")
}

/// Any text, without the user, the password and the query of each URL in it.
pub(super) fn without_secrets(text: &str) -> String {
    let public = |url: &Captures| match url.get(1) {
        Some(scheme) => format!("{}{}", scheme.as_str(), public_part(&url[2])),
        None => url[3].to_owned(),
    };
    any_url().replace_all(text, public).into_owned()
}

/// The passwords of the URLs in a text.
pub(super) fn passwords(text: &str) -> impl Iterator<Item = &str> {
    any_url().captures_iter(text).filter_map(|url| {
        let after_scheme = url.get(2).unwrap_or(url.get_match()).as_str();
        let (user, _) = after_scheme.split('/').next()?.rsplit_once('@')?;
        Some(user.split_once(':')?.1)
    })
}

fn public_part(url: &str) -> String {
    let authority = url.split(['/', '?', '#']).next().unwrap_or_default();
    // What is no port starts a password, with a `/`, `?` or `#` that should have been escaped.
    let is_cut_short = !authority.contains(['@', '['])
        && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let user_end = if is_cut_short { url.find('@') } else { authority.rfind('@') };
    let url = &url[user_end.map_or(0, |at| at + 1)..];
    // A token can have any name, so the whole query goes. In SQL, the mask shows that the text has changed.
    match url.split_once('?') {
        Some((path, query)) => {
            format!("{path}?{MASK}{}", query.find('#').map_or("", |at| &query[at..]))
        }
        None => url.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_place_for_a_secret_is_cleared_and_the_rest_stays() {
        for (text, expected) in [
            ("https://me:s3cret@host/pg.git#master", "https://host/pg.git#master"),
            ("https://s3cret@host:8080/pg.tgz", "https://host:8080/pg.tgz"),
            ("https://me:s3@cret@host/pg.tgz", "https://host/pg.tgz"),
            ("https://me:s3/cr#t@host/pg.tgz", "https://host/pg.tgz"),
            ("https://host/pg.tgz?x=1&private_token=s3cret", "https://host/pg.tgz?***"),
            (
                "source = 'http://host/pg.git?t=s3cret#v1' # why?",
                "source = 'http://host/pg.git?***#v1' # why?",
            ),
            ("me:s3cret@host:pg.git#master", "host:pg.git#master"),
            ("git@host:pg.git#master", "git@host:pg.git#master"),
            (
                "https://host:443/message-id/1@mail/v1.patch",
                "https://host:443/message-id/1@mail/v1.patch",
            ),
        ] {
            assert_eq!(super::without_secrets(text), expected);
        }
    }
}
