//! pgbench's `args`, read as pgbench would read them, so that no spelling hides an option.

enum Use {
    Flag,
    Value,
    Refused(&'static str),
}
use Use::{Flag, Refused, Value};

const SCRIPTS: Use = Refused("write `script`, `file`, `builtin` or `scripts`");
const LOG: Use = Refused("pgduel reads pgbench's log itself; write `latency`");
const SERVER: Use = Refused("pgduel names the server");
const NO_RUN: Use = Refused("pgbench would then give no TPS");

/// Those that are not here pass as they are.
const OPTIONS: [(&str, &str, Use); 33] = [
    ("client", "c", Refused("write `clients`")),
    ("jobs", "j", Refused("write `threads`")),
    ("time", "T", Refused("write `seconds`")),
    ("transactions", "t", Refused("write `transactions`")),
    ("protocol", "M", Refused("write `protocol`")),
    ("file", "f", SCRIPTS),
    ("builtin", "b", SCRIPTS),
    ("select-only", "S", SCRIPTS),
    ("skip-some-updates", "N", SCRIPTS),
    ("log", "l", LOG),
    ("log-prefix", "", LOG),
    ("aggregate-interval", "", LOG),
    ("sampling-rate", "", LOG),
    ("debug", "d", Refused("its output would hide the result")),
    ("host", "h", SERVER),
    ("port", "p", SERVER),
    ("username", "U", SERVER),
    ("dbname", "", SERVER),
    ("initialize", "i", NO_RUN),
    ("show-script", "", NO_RUN),
    ("help", "?", NO_RUN),
    ("version", "V", NO_RUN),
    ("connect", "C", Flag),
    ("no-vacuum", "n", Flag),
    ("vacuum-all", "v", Flag),
    ("define", "D", Value),
    ("latency-limit", "L", Value),
    ("progress", "P", Value),
    ("rate", "R", Value),
    ("scale", "s", Value),
    ("max-tries", "", Value),
    ("random-seed", "", Value),
    ("report-per-command", "", Flag),
];

/// Each known option by its long name, with its value after `=`.
pub(super) fn spelled_out(words: Vec<String>) -> Result<Vec<String>, String> {
    let (mut all, mut words) = (Vec::new(), std::collections::VecDeque::from(words));
    while let Some(word) = words.pop_front() {
        let Some(rest) = word.strip_prefix('-').filter(|rest| !["", "-"].contains(rest)) else {
            return Err(format!("`{word}` is no option, and pgbench would take it for a database"));
        };
        let (known, attached) = if let Some(long) = rest.strip_prefix('-') {
            let (name, value) =
                long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            if name.contains(' ') {
                return Err(format!("write `{word}` with `=`, or as two items"));
            }
            let exact = OPTIONS.iter().find(|(long, ..)| *long == name);
            (exact.or(OPTIONS.iter().find(|(long, ..)| long.starts_with(name))), value)
        } else {
            let (letter, rest) = rest.split_at(rest.ceil_char_boundary(1));
            let known = OPTIONS.iter().find(|(_, short, _)| *short == letter);
            if !rest.is_empty() && !matches!(known, Some((.., Value))) {
                words.push_front(format!("-{rest}"));
            }
            if known.is_none() {
                all.push(format!("-{letter}"));
                continue;
            }
            (known, Some(rest.trim_start()).filter(|rest| !rest.is_empty()))
        };
        all.push(match known {
            None => word.clone(),
            Some((name, _, Refused(reason))) => {
                return Err(format!("`args` cannot hold --{name}: {reason}"));
            }
            Some((name, _, Flag)) => format!("--{name}"),
            Some((name, _, Value)) => {
                let value = attached.map(str::to_owned).or_else(|| words.pop_front());
                format!("--{name}={}", value.ok_or_else(|| format!("--{name} needs a value"))?)
            }
        });
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    fn read(line: &str) -> Result<String, String> {
        super::spelled_out(line.split(' ').map(str::to_owned).collect()).map(|all| all.join(" "))
    }

    #[test]
    fn no_spelling_hides_an_option() {
        let long = "--connect -r --rate=500 --define=a=-l --rate=9 --exit-on-abort";
        assert_eq!(read("-CrR500 -D a=-l --rat 9 --exit-on-abort").unwrap(), long);
        for (line, named) in [
            ("-rl", "--log"),
            ("--agg=1", "--aggregate-interval"),
            ("-c8", "`clients`"),
            ("db", "database"),
        ] {
            assert!(read(line).unwrap_err().contains(named), "{line}");
        }
    }
}
