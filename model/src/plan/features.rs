//! What a plan needs that an earlier agent would pass over in silence.

use super::{BuildSystem, Client, Method, Metric, PgbenchScript, Plan, Stage, Step};
use std::collections::BTreeSet;

/// In the first release.
const EARLIER_MEASURES: usize = 64;

macro_rules! features {
    ($($name:literal $is_used:expr;)*) => {
        /// Those that this release's agents have.
        pub const FEATURES: &[&str] = &[$($name),*];
        const USES: &[fn(&Plan) -> bool] = &[$($is_used),*];
    };
}

features! {
    "initdb" |plan| !plan.initdb.is_empty();
    "locale" |plan| plan.locale.is_some();
    "includes" |plan| plan.stages().flat_map(|stage| &stage.script).any(|it| !it.includes.is_empty());
    "answers-may-differ" |plan| plan.steps().any(|step| step.expect == Some(super::Expect::Different));
    "pacer" |plan| plan.asks_for(Method::Pacer);
    "timeshare" |plan| plan.asks_for(Method::Timeshare);
    "shell" Plan::has_shell;
    "server-steps" |plan| plan.steps().any(|step| step.server_verb().is_some());
    "counters" |plan| plan.steps().any(|step| !step.extras.is_empty());
    "pgbench-options" |plan| plan.steps().filter_map(Step::pgbench).any(|it| {
        it.transactions.is_some() || !it.args.is_empty() || matches!(it.script, PgbenchScript::Mix(_))
    });
    "suites" |plan| {
        plan.steps().any(Step::is_member) || plan.points.iter().any(|it| it.measures().count() > EARLIER_MEASURES)
    };
    "data-files" |plan| plan.data().next().is_some();
    "copy-data" |plan| plan.steps().any(|step| {
        crate::sql::statements(&step.sql, 1).is_ok_and(|all| all.iter().any(|it| crate::sql::inline_data(it).is_some()))
    });
    "extensions" |plan| plan.arms.iter().any(|arm| !arm.extensions.is_empty());
    "build-options" |plan| plan.build.system == BuildSystem::Meson || plan.arms.iter().any(|arm| arm.build.is_some());
    "setup-timeout" |plan| plan.stages().any(|stage| stage.timeout_seconds.is_some());
    // Not the spec asks for this, but `submit`.
    "spread" |_| false;
    "explain-fields" |plan| plan.steps().flat_map(|step| &step.measure).any(|it| {
        matches!(&it.metric, Metric::Explain(field) if !super::EXPLAIN_TIMERS.contains(&&**field))
    });
}

impl Plan {
    pub(crate) fn features_used(&self) -> BTreeSet<String> {
        let used = FEATURES.iter().zip(USES).filter(|(_, is_used)| is_used(self));
        used.map(|(name, _)| (*name).to_owned()).collect()
    }

    fn asks_for(&self, method: Method) -> bool {
        self.points.iter().any(|point| point.sampling.method == Some(method))
    }

    /// Of all points and arms.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.points.iter().flat_map(|point| &point.workloads).flat_map(|workload| &workload.steps)
    }

    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.points.iter().flat_map(|point| &point.setup)
    }

    pub fn has_shell(&self) -> bool {
        self.stages().any(|stage| stage.shell.is_some())
            || self.steps().any(|step| matches!(step.client, Some(Client::Shell(_))))
    }
}
