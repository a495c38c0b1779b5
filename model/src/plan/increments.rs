//! `--each-patch`.

use super::{Arm, Plan};
use crate::limits;

impl Plan {
    /// Puts an arm for each shorter start of a series before the arm that has all of it.
    pub fn split_series(&self) -> Result<Self, String> {
        let baseline = &self.arms[0];
        let common = &baseline.patches[..baseline.own_patches];
        // Each with the arm whose workloads it takes.
        let (mut arms, mut increments) = (Vec::<(usize, Arm)>::new(), Vec::new());
        for (index, arm) in self.arms.iter().enumerate() {
            let extends = arm.source == baseline.source && arm.patches.starts_with(common);
            let added = if extends { arm.own_patches.saturating_sub(common.len()) } else { 0 };
            if added > 0 && (&arm.build, &arm.extensions) != (&baseline.build, &baseline.extensions)
            {
                return Err(format!(
                    "arm {} has a build of its own, which --each-patch would credit to its first patch",
                    arm.name
                ));
            } else if added > 0
                && self.points.iter().any(|it| it.workloads[index] != it.workloads[0])
            {
                return Err(format!(
                    "arm {} has settings or vars of its own, which --each-patch would credit to its first patch",
                    arm.name
                ));
            }
            for count in 1..=added {
                increments.push([if count == 1 { 0 } else { arms.len() - 1 }, arms.len()]);
                if count < added {
                    arms.push((index, arm.cut(common.len() + count, count)));
                }
            }
            arms.push((index, arm.clone()));
        }
        if increments.is_empty() {
            return Err("--each-patch needs an arm that adds patches to the baseline".into());
        } else if arms.len() > limits::ARMS {
            return Err(format!(
                "--each-patch makes {} arms; the limit is {}",
                arms.len(),
                limits::ARMS
            ));
        }
        let names = || arms.iter().map(|(_, arm)| &arm.name);
        if let Some(name) = names().find(|name| names().filter(|other| other == name).count() > 1) {
            return Err(format!(
                "--each-patch adds an arm named `{name}`, but there is one already"
            ));
        }
        let mut plan = self.clone();
        for point in &mut plan.points {
            point.workloads = arms.iter().map(|(own, _)| point.workloads[*own].clone()).collect();
            (point.increments, point.between) = (increments.clone(), Vec::new());
        }
        plan.arms = arms.into_iter().map(|(_, arm)| arm).collect();
        plan.count_rows();
        plan.to_json().parse()
    }
}

impl Arm {
    /// With the first of its own patches, and all the instrumentation.
    fn cut(&self, own_patches: usize, number: usize) -> Self {
        Self {
            name: format!("{}-{number}", self.name),
            patches: [&self.patches[..own_patches], &self.patches[self.own_patches..]].concat(),
            own_patches,
            skipped: Vec::new(),
            ..self.clone()
        }
    }
}
