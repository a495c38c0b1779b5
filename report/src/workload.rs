//! What was run, in words. It is that of the last point, which is the largest.

use pgduel_model::plan::{Action, Pgbench, PgbenchScript, Plan, ServerVerb, Stage, Step, Work};
use pgduel_model::{Params, Secrets, Template, limits::clip, without_secrets};
use serde::Serialize;

/// Of one stage or step. The spec has the rest.
const TEXT_BYTES: usize = 2000;

#[derive(Default, Serialize)]
pub(super) struct Workload {
    pub params: Params,
    pub setup: Vec<String>,
    /// What pgduel has run after the setup.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub upkeep: Vec<String>,
    pub steps: Vec<StepText>,
}

#[derive(Serialize)]
pub(super) struct StepText {
    /// Where the arms differ in this step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arm: Option<String>,
    pub measure: Option<String>,
    pub text: String,
}

impl Workload {
    pub(super) fn of(plan: &Plan, secrets: &Secrets) -> Self {
        let Some(point) = plan.points.last() else { return Self::default() };
        let mut steps = Vec::new();
        for (at, first) in point.workloads[0].steps.iter().enumerate() {
            let own = || {
                plan.arms
                    .iter()
                    .zip(&point.workloads)
                    .filter_map(|(arm, it)| Some((arm, it.steps.get(at)?)))
            };
            let is_common = own().all(|(_, step)| step == first);
            steps.extend(own().take(if is_common { 1 } else { usize::MAX }).map(|(arm, step)| {
                StepText {
                    arm: (!is_common).then(|| arm.name.clone()),
                    measure: step.measure.as_ref().map(|it| it.name.clone()),
                    text: secrets.hide(&step_text(step)),
                }
            }));
        }
        Self {
            params: point.params.clone(),
            setup: point.setup.iter().map(|stage| secrets.hide(&stage_text(stage))).collect(),
            upkeep: Vec::new(),
            steps,
        }
    }
}

fn joined<'a>(texts: impl IntoIterator<Item = &'a Template>, between: &str) -> String {
    let texts: Vec<_> =
        texts.into_iter().map(|it| String::from(it.clone()).replace("${$}", "$")).collect();
    clip(without_secrets(&texts.join(between)).trim(), TEXT_BYTES)
}

fn repeated(text: String, times: u64) -> String {
    if times == 1 { text } else { format!("{times} times: {text}") }
}

fn stage_text(stage: &Stage) -> String {
    let text = match &stage.work {
        Work::Script(script) => format!(
            "{} {} (sha256 {})",
            script.kind.program(),
            script.file.name,
            script.file.digest.short()
        ),
        Work::Shell(shell) => format!("shell: {}", joined([&shell.script], "")),
        Work::Sql(sql) | Work::Bulk(sql) => joined(sql, "; "),
        Work::Program(words) => joined(words, " "),
    };
    repeated(text, stage.times)
}

fn step_text(step: &Step) -> String {
    let text = match &step.action {
        Action::Sql(sql) => joined(sql, "; "),
        Action::Program(words) => joined(words, " "),
        Action::Shell(shell) => format!("shell: {}", joined([&shell.script], "")),
        Action::Pgbench(pgbench) => pgbench_text(pgbench),
        Action::Server(ServerVerb::Stop) => "stop the server".into(),
        Action::Server(ServerVerb::Crash) => "crash the server".into(),
        Action::Server(ServerVerb::Start) => "start the server".into(),
        Action::Server(ServerVerb::ColdStart) => "start the server with cold caches".into(),
    };
    repeated(text, step.repeat)
}

fn pgbench_text(pgbench: &Pgbench) -> String {
    let mut words = vec![format!("pgbench -c {}", pgbench.clients)];
    words.extend(pgbench.threads.map(|threads| format!("-j {threads}")));
    words.push(
        pgbench
            .transactions
            .map_or(format!("-T {}", pgbench.seconds), |count| format!("-t {count}")),
    );
    words.push(format!("-M {}", pgbench.protocol));
    words.extend(pgbench.args.iter().cloned());
    let scripts = pgbench.scripts();
    words.extend(scripts.iter().map(|(script, weight)| {
        let weight = if scripts.len() > 1 { format!("@{weight}") } else { String::new() };
        match script {
            PgbenchScript::Builtin(name) => format!("-b {name}{weight}"),
            PgbenchScript::Text(text) => format!("-f <{}>{weight}", joined([text], "")),
            PgbenchScript::Mix(_) => String::new(),
        }
    }));
    words.join(" ")
}
