//! A report of many rows still shows what matters most.

use super::claims::{chosen, job, round};
use super::*;
use pgduel_model::{Concern, event::Doubt, profile::Profile};
use plan::Pace;

fn point(point: usize, ratio: f64, is_withheld: bool) -> impl Iterator<Item = Event> {
    let mut first = chosen(point, Pace::ALTERNATE, None, false);
    if let Event::Chosen { choices, .. } = &mut first {
        let reason = Concern::NotCold.warning("The start was not cold.");
        choices[0].doubts.extend(is_withheld.then_some(Doubt { arms: Vec::new(), reason }));
    }
    let pair = move |pair: u8| round(point, false, [1.0, ratio + f64::from(pair * 5 % 12) / 12e3]);
    [first].into_iter().chain((0..12).map(pair))
}

/// The first cell of each table row that is for `m`, without the measure.
fn sizes(text: &str) -> Vec<usize> {
    let rows = text.lines().filter(|line| line.starts_with(" m "));
    rows.map(|row| row.split('|').nth(1).unwrap().trim().parse().unwrap()).collect()
}

#[test]
fn overview_has_the_worst_rows_however_many_are_withheld() {
    // Each size is 1% worse than the one before, and the first ten are withheld.
    let events = (0..22).flat_map(|at| point(at, 1.1 + at as f64 / 100.0, at < 10));
    let text = Report::of(&job(22, events)).render(Format::Text);
    assert_eq!(sizes(&text), [10, 9, 8, 7, 6, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13], "{text}");
}

#[test]
fn hosts_that_differ_are_shown_among_many_rows() {
    let host = |last: f64| {
        let points = (0..7).flat_map(move |at| point(at, if at == 6 { last } else { 1.0 }, false));
        linux().into_iter().take(2).chain(points)
    };
    let mut record = job(7, host(1.1));
    add(&mut record, State::Done, vec![("mini", host(1.5).collect())]);
    let text = Report::of(&record).render(Format::Text);
    let across = text.split_once("Across hosts").unwrap().1;
    assert!(across.contains("| differ\n") && !across.contains("| agree\n"), "{text}");
}

#[test]
fn html_folds_only_the_repeats_of_a_warning_and_sets_code_as_code() {
    let warnings = ["first `x`", "second"].map(|it| Concern::Asserts.warning(it));
    let warnings = warnings.into_iter().chain([Concern::SetupSetting.warning("third")]);
    let events = (0..13).flat_map(|at| point(at, 1.0, false)).chain(warnings.map(Event::Warning));
    let html = Report::of(&job(13, events)).render(Format::Html);
    let (shown, folded) = html.split_once("<summary>More such warnings").unwrap();
    assert!(shown.contains("first <code>x</code>") && shown.contains("third"), "{shown}");
    assert!(!shown.contains("second") && folded.contains("second"), "{folded}");
}

#[test]
fn profile_ranks_by_time_so_an_untouched_function_comes_last() {
    let profile = |arm, own: [u64; 3]| {
        let names = ["untouched", "faster", "a_little"].map(|name| vec![name.to_owned()]);
        let stacks = names.into_iter().zip(own).collect();
        Event::Profile { point: 0, profile: Profile::new(0, arm, &stacks) }
    };
    let profiles = [profile(0, [300, 600, 100]), profile(1, [300, 150, 50])];
    let report = as_json(&job(1, point(0, 0.5, false).chain(profiles)));
    let names = column(&report["profiles"][0]["functions"], "name");
    assert_eq!(names, ["faster", "a_little", "untouched"]);
}
