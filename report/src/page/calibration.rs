//! What `calibrate` prints.

use super::{Block, Page, provenance};
use crate::Calibration;
use crate::calibration::{KnownAnswer, Noise};
use pgduel_model::stats::Estimate;

fn noise(it: &Noise) -> Vec<String> {
    let [sd, resolves] = [it.sd, it.resolves].map(|fraction| format!("{:.1}%", fraction * 100.0));
    vec![it.measure.clone(), it.method.to_string(), it.pairs.to_string(), sd, resolves]
}

fn known_answer(it: &KnownAnswer) -> Vec<String> {
    let expected = Estimate { value: it.expected, interval: None }.to_string();
    let found =
        it.change.map(|value| Estimate { value, interval: it.low.zip(it.high) }.to_string());
    let outcome = it.right.map_or("withheld", |is_right| if is_right { "right" } else { "WRONG" });
    let (asked, method) = (it.asked.clone(), it.method.to_string());
    vec![it.measure.clone(), asked, method, expected, found.unwrap_or_default(), outcome.into()]
}

impl Page {
    pub(crate) fn calibration(calibration: &Calibration) -> Self {
        let mut page = Page::new(calibration.methods.iter().map(|it| &it.params));
        page.blocks.push(Block::Title("Noise of this host, from identical arms".into()));
        let headings = ["<measure", "<method", "pairs", "SD of\na pair", "12 pairs\nresolve"];
        page.table(&headings, calibration.methods.iter().map(|it| (&it.params, noise(it))));
        page.paragraph(
            "12 pairs call a change of that size 4 times in 5; 48 pairs call half of it.",
        );
        page.heading("Known answers");
        let headings = ["<work", "<asked for", "<taken by", "expected", "found", "<outcome"];
        page.table_without_params(&headings, calibration.known_answers.iter().map(known_answer));
        page.paragraph(&format!(
            "Conditions: {}.",
            provenance::conditions(&calibration.conditions)
        ));
        page.warnings(&calibration.warnings).notes(&calibration.notes)
    }
}
