//! What the whole of a host's results says of its single rows.

use super::{Comparison, Host, Report};
use pgduel_model::event::Warning;
use pgduel_model::stats::Verdict;
use pgduel_model::{Concern, plan::Plan};

fn betrays_bias(row: &Comparison) -> bool {
    row.is_control
        && !row.subject.is_count
        && row.holds_among_rows == Some(true)
        && row.change.change.is_none_or(|change| change.abs() > row.margin)
}

/// Whether two arms were built from different sources into the same programs, and do the same with them.
fn is_unchanged(host: &Host, plan: &Plan, names: [&str; 2]) -> bool {
    let places = names.map(|name| host.arms.iter().position(|arm| arm.name == name));
    let [Some(first), Some(second)] = places else { return false };
    let binaries = host.arms[first].binary.as_ref().zip(host.arms[second].binary.as_ref());
    // A shell may run what the fingerprint leaves out.
    !plan.has_shell()
        && plan.points.iter().all(|point| point.workloads[first] == point.workloads[second])
        && binaries.is_some_and(|(a, b)| {
            a.fingerprint == b.fingerprint && a.source_digest != b.source_digest
        })
}

impl Report {
    fn rows_mut(&mut self) -> impl Iterator<Item = &mut Comparison> {
        let increments = self.increments.iter_mut().map(|it| &mut it.comparison);
        self.comparisons.iter_mut().chain(&mut self.between).chain(increments)
    }

    pub(super) fn advise_options(&mut self) {
        self.rows_mut().flat_map(|row| &mut row.withheld).for_each(Warning::advise_options);
        let of_summaries = self.summaries.iter_mut().flat_map(|it| &mut it.withheld);
        of_summaries.chain(&mut self.warnings).for_each(Warning::advise_options);
    }

    /// Any difference between such arms is noise.
    pub(super) fn settle_unchanged(&mut self, plan: &Plan) {
        let mut unchanged = indexmap::IndexSet::new();
        for row in self.all_rows().filter(|row| !row.is_control) {
            let host = self.hosts.iter().find(|host| host.name == row.subject.place.host);
            if host.is_some_and(|host| is_unchanged(host, plan, [&row.baseline, &row.subject.arm]))
            {
                unchanged.insert(
                    [&row.subject.place.host, &row.baseline, &row.subject.arm].map(String::clone),
                );
            }
        }
        // Other answers show a change after all, in a file that the fingerprint leaves out.
        for row in self.all_rows() {
            if row.withheld.as_ref().is_some_and(|it| it.code == Concern::AnswersDiffer.code()) {
                let names = [&row.subject.place.host, &row.baseline, &row.subject.arm];
                unchanged.shift_remove(&names.map(String::clone));
            }
        }
        for [host, baseline, arm] in &unchanged {
            for row in self.rows_mut().filter(|it| {
                [&it.subject.place.host, &it.baseline, &it.subject.arm] == [host, baseline, arm]
            }) {
                (row.verdict, row.withheld, row.is_unchanged) = (Verdict::Same, None, true);
            }
            for it in self
                .summaries
                .iter_mut()
                .filter(|it| [&it.place.host, &it.baseline, &it.arm] == [host, baseline, arm])
            {
                (it.verdict, it.withheld) = (Verdict::Same, None);
            }
            self.warnings.push(Concern::SameBinary.warning(format!(
                "Nothing has changed{}: {arm} has another source than {baseline}, yet builds to the very same server.",
                self.host_suffix(host)
            )));
        }
    }

    /// The hosts whose control shows a change, each with that finding.
    pub fn distrusted_hosts(&self) -> Vec<(String, Warning)> {
        let of_host = |host: &Host| {
            let names =
                self.measures_with(|row| row.subject.place.host == host.name && betrays_bias(row))?;
            let finding = format!(
                "For {names}, the control differs from the baseline by more than the margin, though the two are identical."
            );
            Some((host.name.clone(), Concern::ControlDiffers.warning(finding)))
        };
        self.hosts.iter().filter_map(of_host).collect()
    }

    /// Withholds every verdict on a time from those hosts. The control's own rows are the evidence, and stay.
    pub(super) fn distrust(&mut self, hosts: &[(String, Warning)]) {
        for (host, reason) in hosts {
            let is_doubted = |row: &&mut Comparison| {
                row.subject.place.host == *host
                    && !row.is_control
                    && !row.subject.is_count
                    && !row.is_unchanged
            };
            for row in self.rows_mut().filter(is_doubted) {
                (row.verdict, row.gate_test, row.holds_among_rows) =
                    (Verdict::Withheld, None, None);
                row.withheld.get_or_insert(reason.clone());
            }
            for summary in
                self.summaries.iter_mut().filter(|it| it.place.host == *host && !it.is_control)
            {
                summary.verdict = Verdict::Withheld;
                summary.withheld.get_or_insert(reason.clone());
            }
        }
        self.is_untrusted |= !hosts.is_empty();
    }
}
