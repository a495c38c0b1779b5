//! What `calibrate` prints.

use super::{Block, Page, provenance};
use crate::Calibration;
use crate::calibration::{KnownAnswer, Noise};
use pgduel_model::stats::percent;

fn noise(it: &Noise) -> Vec<String> {
    let [sd, resolves] = [it.sd, it.resolves].map(|fraction| format!("{:.1}%", fraction * 100.0));
    vec![it.measure.clone(), it.method.to_string(), it.pairs.to_string(), sd, resolves]
}

fn known_answer(it: &KnownAnswer) -> Vec<String> {
    let [expected, found] =
        [Some(it.expected), it.change].map(|it| it.map(|it| percent(it) + "%").unwrap_or_default());
    let outcome = match (it.withheld.is_some(), it.right) {
        (true, true) => "refused",
        (true, false) => "UNPROVEN",
        (false, true) => "right",
        (false, false) => "WRONG",
    };
    vec![
        it.asked.clone(),
        it.measure.clone(),
        it.method.to_string(),
        expected,
        found,
        outcome.into(),
    ]
}

impl Page {
    pub(crate) fn calibration(calibration: &Calibration) -> Self {
        let mut page = Page::new(calibration.methods.iter().map(|it| &it.params), true);
        page.blocks.push(Block::Title("Noise of this host, from identical arms".into()));
        let headings = ["<measure", "<method", "pairs", "SD of\na pair", "12 pairs\nresolve"];
        page.table(&headings, calibration.methods.iter().map(|it| (&it.params, noise(it))));
        page.paragraph(
            "12 pairs call a change of that size 4 times in 5; 48 pairs call half of it.",
        );
        page.heading("Known answers");
        let headings = ["<asked for", "<work", "<taken by", "known", "found", "<outcome"];
        page.table_without_params(&headings, calibration.known_answers.iter().map(known_answer));
        page.paragraph("An answer is right if its interval, which may be wide, comes within 15% of the known one.");
        for answer in calibration.known_answers.iter().filter(|it| !it.right) {
            answer
                .withheld
                .iter()
                .for_each(|it| page.paragraph(&format!("{}: {}", answer.measure, it.message)));
        }
        page.paragraph(&format!(
            "Conditions: {}.",
            provenance::conditions(&calibration.conditions)
        ));
        page.warnings(&calibration.warnings).notes(&calibration.notes)
    }
}
