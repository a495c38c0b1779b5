//! Sets of cores, written as Linux and `taskset` write them: `0-3,8`.

use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, fmt, str::FromStr};

/// What a `cpu_set_t` holds.
const MOST_CORES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CoreList(pub BTreeSet<usize>);

/// Where every arm's server runs, and where its client does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cores {
    pub server: CoreList,
    pub client: CoreList,
}

impl FromIterator<usize> for CoreList {
    fn from_iter<I: IntoIterator<Item = usize>>(cores: I) -> Self {
        Self(cores.into_iter().collect())
    }
}

impl FromStr for CoreList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last && last < MOST_CORES).then_some(first..=last)
        };
        let ranges = text.split(',').map(range).collect::<Option<Vec<_>>>();
        ranges
            .map(|ranges| ranges.into_iter().flatten().collect())
            .ok_or_else(|| format!("expected cores under {MOST_CORES}, such as 0-3,8"))
    }
}

impl fmt::Display for CoreList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cores: Vec<_> = self.0.iter().collect();
        let runs = cores.chunk_by(|core, next| **core + 1 == **next).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Cores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "server on {}, client on {}", self.server, self.client)
    }
}

#[cfg(test)]
mod tests {
    use super::CoreList;

    #[test]
    fn list_is_read_in_any_order_and_written_in_runs() {
        assert_eq!("8, 2-3,0-2,10\n".parse::<CoreList>().unwrap().to_string(), "0-3,8,10");
        for bad in ["", "3-1", "0,", "-1", "0-99999999999", "all"] {
            assert!(bad.parse::<CoreList>().is_err(), "{bad}");
        }
    }
}
