//! Numbers in what a program or a shell prints.

use super::outcome::Found;
use crate::postgres::{Ran, number, quoted};
use anyhow::{Context, Result, bail, ensure};
use pgduel_model::{limits, plan::Step};
use regex::RegexBuilder;
use std::fs;

const SHOWN_LINES: usize = 10;

/// Empty unless the step wants it.
pub(super) fn read(step: &Step, ran: &Ran) -> Result<String> {
    if !step.reads_output() {
        return Ok(String::new());
    }
    let most = limits::OUTPUT_BYTES;
    ensure!(
        fs::metadata(&ran.log)?.len() <= most,
        "it prints over {}, which is too much to search",
        limits::mib(most)
    );
    Ok(String::from_utf8_lossy(&fs::read(&ran.log)?).into_owned())
}

/// The one number that the pattern captures.
pub(super) fn find(pattern: &str, text: &str) -> Result<Found> {
    let regex = RegexBuilder::new(pattern).multi_line(true).crlf(true).build()?;
    let groups: Vec<_> = regex.captures_iter(text).filter_map(|it| it.get(1)).collect();
    let group = match groups[..] {
        [only] => only,
        [] => {
            let lines = Vec::from_iter(text.lines().map(|line| limits::clip(line, 200)));
            let end = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
            return Ok(Err(format!(
                "nothing in its output matches '{pattern}'. That ends:\n{end}"
            )));
        }
        _ => bail!("'{pattern}' matches its output {} times, where once is needed", groups.len()),
    };
    // As in 1.5e+06, 1,500 and -3.
    let numbers = regex::regex!(
        r"(?:(?:^|[\s:=(])-)?(?:\d{1,3}(?:,\d{3})+\b|\d+)(?:\.\d+)?(?:[eE][+-]?\d+)?"
    );
    let line_start = text[..group.start()].rfind('\n').map_or(0, |end| end + 1);
    for found in numbers.find_iter(text[line_start..].lines().next().unwrap_or_default()) {
        let whole = found.as_str().trim_start_matches(|c: char| c != '-' && !c.is_ascii_digit());
        let (start, end) = (line_start + found.end() - whole.len(), line_start + found.end());
        let overlaps = start < group.end() && group.start() < end;
        ensure!(
            !overlaps || group.start() <= start && end <= group.end(),
            "'{pattern}' captures only {} of {whole}",
            group.as_str()
        );
    }
    let no_number =
        || format!("'{pattern}' captures {}, which is not a number", quoted(group.as_str()));
    number(group.as_str()).map(Ok).with_context(no_number)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_one_whole_number_is_taken() {
        let find = |text| {
            super::find(r"^qps: ([\d.]+)", text).map_err(|it| it.to_string()).and_then(|it| it)
        };
        assert_eq!(find("start\r\nqps: 12.5, errors: 0\r\n"), Ok(12.5));
        for (text, cause) in [
            ("qps: 1\nqps: 2", "2 times"),
            ("qps: 1.5e+06", "only 1.5 of 1.5e+06"),
            ("qps: 1,500.25\n", "only 1 of 1,500.25"),
            ("qps: 1.2.3", "not a number"),
            ("tps: 3", "That ends:\ntps: 3"),
        ] {
            assert!(find(text).unwrap_err().contains(cause), "{text}");
        }
        for whole in ["1,500", "1.5e+06", "-3"] {
            let refusal =
                super::find(r"([\d.]+) tps", &format!("a\nrate {whole} tps")).unwrap_err();
            assert!(refusal.to_string().ends_with(&format!(" of {whole}")), "{refusal}");
        }
        assert_eq!(super::find(r"run-(\d+),", "run-7,12").unwrap(), Ok(7.0));
    }
}
