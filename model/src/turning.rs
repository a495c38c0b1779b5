//! A job's record with another arm as its baseline.

use crate::event::{Choice, Event, FailedIn, Reading, Round};
use crate::{did_you_mean, results::JobRecord};

impl JobRecord {
    /// That arm and the baseline change places. A gate was meant for the old one, and is dropped.
    pub fn turn_to(&mut self, baseline: &str) -> Result<(), String> {
        let names = || self.plan.arms.iter().map(|arm| &arm.name);
        let unknown = || {
            format!(
                "job {} has no arm `{baseline}`{}",
                self.job.id,
                did_you_mean(baseline, names())
            )
        };
        let new = names().position(|name| name == baseline).ok_or_else(unknown)?;
        if new == 0 {
            return Ok(());
        }
        let turn = Turn(new);
        turn.list(&mut self.plan.arms);
        self.plan.arms.iter_mut().for_each(|arm| arm.is_control = false);
        for point in &mut self.plan.points {
            let turned = point.matches().map(|arms| arms.map(|arm| turn.arm(arm)));
            let others: indexmap::IndexSet<_> = turned.filter(|arms| !arms.contains(&0)).collect();
            (point.between, point.increments, point.sampling.gate) =
                (others.into_iter().collect(), Vec::new(), None);
            turn.list(&mut point.workloads);
        }
        self.entries.iter_mut().for_each(|filed| turn.event(&mut filed.entry.event));
        Ok(())
    }
}

struct Turn(usize);

impl Turn {
    fn arm(&self, arm: usize) -> usize {
        match arm {
            0 => self.0,
            arm if arm == self.0 => 0,
            other => other,
        }
    }

    fn arms<'a>(&self, arms: impl IntoIterator<Item = &'a mut usize>) {
        arms.into_iter().for_each(|arm| *arm = self.arm(*arm));
    }

    fn list<T>(&self, by_arm: &mut [T]) {
        if self.0 < by_arm.len() {
            by_arm.swap(0, self.0);
        }
    }

    fn event(&self, event: &mut Event) {
        match event {
            Event::Built(binaries) => self.list(binaries),
            Event::PointStarted { fixtures, .. } => {
                self.arms(fixtures.made.iter_mut().flat_map(|made| &mut made.arms));
                self.arms(fixtures.skipped_settings.iter_mut().map(|(arm, _)| arm));
                fixtures.made.sort_by_key(|made| !made.arms.contains(&0));
            }
            Event::Chosen { choices, plans, .. } => {
                for Choice { doubts, failed_in, .. } in choices {
                    self.arms(doubts.iter_mut().flat_map(|doubt| &mut doubt.arms));
                    for FailedIn { arm, passed, .. } in failed_in.iter_mut() {
                        self.arms(passed.iter_mut().chain([arm]));
                    }
                }
                plans.iter_mut().for_each(|plans| self.list(&mut plans.by_arm))
            }
            Event::Round { round: Round { order, readings, in_force, .. }, .. } => {
                self.arms(order);
                self.list(in_force);
                for Reading { measure: _, values, plain, timelines } in readings {
                    self.list(values);
                    self.list(plain);
                    self.list(timelines);
                }
            }
            Event::Profile { profile, .. } => self.arms([&mut profile.arm]),
            // It holds only against the old baseline.
            Event::Reach { reach, .. } => reach.measures.clear(),
            Event::Started(_)
            | Event::PointEnded { .. }
            | Event::Conditions(_)
            | Event::Warning(_)
            | Event::Log(_)
            | Event::Ended(_)
            | Event::Unknown { .. } => {}
        }
    }
}
