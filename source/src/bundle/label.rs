//! What a patch's name and subject say of its place in a series.

use super::Piece;
use regex::{Regex, regex};

fn extensions() -> &'static Regex {
    regex!(r"(\.(patch|diff|txt|eml|mbox|gz|bz2|xz|tar|tgz|zip))+$")
}

pub(super) type Version = Vec<u64>;

#[derive(Default)]
pub(super) struct Label {
    /// Of the series that it belongs to.
    pub version: Option<Version>,
    pub number: Option<u64>,
    pub total: Option<u64>,
    /// Its name without versions and number.
    pub topic: String,
    /// Of this file alone, from the end of its name or a date at its start.
    pub own_version: Version,
    pub is_cover_letter: bool,
}

fn version(text: regex::Match) -> Version {
    text.as_str().split('.').map(|number| number.parse().unwrap_or(u64::MAX)).collect()
}

impl Label {
    pub(super) fn of(piece: &Piece) -> Self {
        // `v2-0001-topic`, `0001-v2-topic` or `20261225-topic`: each part is optional.
        let prefixed = regex!(
            r"^(?:v([0-9]+(?:\.[0-9]+)*)(?:[-_.]|$))?(?:([0-9]{1,5})(?:[-_.]|$))?(?:v([0-9]+)[-_.])?(?:([0-9]{8})[-_.])?(?s:(.*))"
        );
        // `topic-v2`.
        let suffixed = regex!(r"^(?s:(.+))[-_.]v([0-9]+(?:\.[0-9]+)*)$");
        // `[PATCH v2 1/3] topic`.
        let with_tag = regex!(
            r"^\[[^\]]*?patch[^\]]*?(?:v([0-9]+(?:\.[0-9]+)*)[^\]]*?)?(?:([0-9]+)/([0-9]+))?\s*\]\s*(.*)"
        );
        let path = piece.name.to_lowercase();
        let (folders, file) = path.rsplit_once('/').unwrap_or(("", &path));
        let stem = extensions().replace(file, "");
        let name = prefixed.captures(&stem).expect("every part is optional");
        let subject = piece.subject.as_deref().unwrap_or_default().to_lowercase();
        let tag = with_tag.captures(&subject);
        let tagged = |group| tag.as_ref()?.get(group);
        let count = |digits: regex::Match| digits.as_str().parse().ok();
        let of_folder = || {
            folders.rsplit('/').find_map(|folder| {
                let folder = extensions().replace(folder, "");
                let at_start = prefixed.captures(&folder)?.get(1);
                at_start.or_else(|| suffixed.captures(&folder)?.get(2)).map(version)
            })
        };
        let number = name.get(2).or(tagged(2)).and_then(count);
        let is_mail_text = piece.is_mail_text();
        let topic =
            if is_mail_text { tagged(4).map_or(&*subject, |rest| rest.as_str()) } else { &name[5] };
        let suffix = suffixed.captures(topic).filter(|_| !is_mail_text);
        Self {
            version: (name.get(1).or(name.get(3)).or(tagged(1)).map(version))
                .or_else(of_folder)
                .or(number.map(|_| vec![1])),
            number,
            total: tagged(3).and_then(count),
            topic: suffix.as_ref().map_or(topic, |parts| &parts[1]).to_owned(),
            own_version: suffix
                .and_then(|parts| parts.get(2))
                .or(name.get(4))
                .map(version)
                .unwrap_or_default(),
            is_cover_letter: ["cover-letter", "cover_letter"].contains(&topic)
                || tagged(2).and_then(count) == Some(0),
        }
    }
}

/// A file of such a name must hold a diff.
pub(super) fn is_patch_name(name: &str) -> bool {
    extensions()
        .find(&name.to_lowercase())
        .is_some_and(|ends| ends.as_str().contains(".patch") || ends.as_str().contains(".diff"))
}

/// Sorts 2 before 10.
pub(super) fn natural_order(name: &str) -> Vec<Vec<u8>> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| {
        if run[0].is_ascii_digit() {
            format!("{:0>20}", run.escape_ascii().to_string()).into_bytes()
        } else {
            run.to_vec()
        }
    })
    .collect()
}
