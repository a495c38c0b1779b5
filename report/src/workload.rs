//! What was run, in words. It is that of the last point, which is the largest.

use pgduel_model::plan::{self, Action, Pgbench, PgbenchScript, Plan, ServerVerb, Servers};
use pgduel_model::plan::{Stage, Step, Transport, Wait, Work};
use pgduel_model::{Params, Secrets, Template, limits::clip, without_secrets};
use serde::Serialize;

/// Of one stage or step. The spec has the rest.
const TEXT_BYTES: usize = 2000;

#[derive(Default, Serialize)]
pub(super) struct Workload {
    pub params: Params,
    /// Where there is more than the primary and a socket.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub network: Vec<String>,
    pub setup: Vec<String>,
    /// What pgduel has run after the setup.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub upkeep: Vec<String>,
    pub steps: Vec<StepText>,
    /// Another point has other words for what a brief report shows.
    #[serde(skip)]
    pub depends_on_point: bool,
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
                    text: secrets.hide(&step_text(step, point.servers())),
                }
            }));
        }
        // Once, or else for each arm.
        let of_arms = |lines: fn(&plan::Workload) -> Vec<String>| {
            let all = Vec::from_iter(point.workloads.iter().map(lines));
            if all.iter().all(|own| *own == all[0]) {
                return all[0].clone();
            }
            let named = plan.arms.iter().zip(all).flat_map(|(arm, own)| {
                own.into_iter().map(|line| format!("in {}, {line}", arm.name))
            });
            named.collect()
        };
        let shown = measured_texts(point);
        let is_unlike = |other: &plan::Point| {
            measured_texts(other) != shown || plan.is_quick && other.setup != point.setup
        };
        Self {
            params: point.params.clone(),
            servers: of_arms(server_lines),
            network: of_arms(network_lines),
            setup: point
                .setup
                .iter()
                .map(|stage| secrets.hide(&stage_text(stage, point.servers())))
                .collect(),
            upkeep: Vec::new(),
            steps,
            depends_on_point: plan.points.iter().any(is_unlike),
        }
    }
}

fn measured_texts(point: &plan::Point) -> Vec<String> {
    let steps = point.workloads.iter().flat_map(|it| &it.steps).filter(|it| it.measure.is_some());
    let texts = steps.map(|it| step_text(it, point.servers()));
    texts.chain(point.workloads.iter().flat_map(network_lines)).collect()
}

fn joined<'a>(texts: impl IntoIterator<Item = &'a Template>, between: &str) -> String {
    let texts: Vec<_> =
        texts.into_iter().map(|it| String::from(it.clone()).replace("${$}", "$")).collect();
    clip(without_secrets(&texts.join(between)).trim(), TEXT_BYTES)
}

fn delay_text(seconds: f64) -> Option<String> {
    (seconds > 0.0).then(|| format!("a round trip of {} ms", (seconds * 1e6).round() / 1e3))
}

fn server_lines(workload: &plan::Workload) -> Vec<String> {
    let servers = &workload.servers;
    let line = |server: &plan::Server| {
        let role = server.standby_of.map(|it| format!("a standby of {}", servers[it].name));
        let settings = server.settings.iter().map(|(name, it)| format!("{name}={}", it.value));
        let parts = [server.name.clone()].into_iter().chain(role);
        Vec::from_iter(parts.chain(delay_text(server.delay_seconds)).chain(settings)).join(", ")
    };
    servers.iter().filter(|it| **it != Servers::default()[0]).map(line).collect()
}

fn network_lines(workload: &plan::Workload) -> Vec<String> {
    let transport = match workload.network.transport {
        Transport::Socket => None,
        Transport::Tcp => Some("TCP".to_owned()),
        Transport::Tls => Some("TLS".to_owned()),
    };
    let parts =
        Vec::from_iter(transport.into_iter().chain(delay_text(workload.network.delay_seconds)));
    Vec::from_iter((!parts.is_empty()).then(|| parts.join(", ")))
}

fn repeated(text: String, times: u64) -> String {
    if times == 1 { text } else { format!("{times} times: {text}") }
}

fn with_waits(text: String, waits: &[Wait], servers: &Servers) -> String {
    let waits = waits.iter().map(|wait| match wait {
        Wait::CatchUp(server) => format!("wait for {} to catch up", servers[*server].name),
        Wait::Until(query) => format!("wait until {}", joined([query], "")),
    });
    Vec::from_iter(Some(text).filter(|it| !it.is_empty()).into_iter().chain(waits)).join(", then ")
}

fn placed(text: String, on: usize, servers: &Servers) -> String {
    if on == 0 { text } else { format!("on {}, {text}", servers[on].name) }
}

fn stage_text(stage: &Stage, servers: &Servers) -> String {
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
    placed(with_waits(repeated(text, stage.times), &stage.waits, servers), stage.on, servers)
}

fn step_text(step: &Step, servers: &Servers) -> String {
    let text = with_waits(action_text(&step.action, false), &step.waits, servers);
    placed(repeated(text, step.repeat), step.on, servers)
}

fn action_text(action: &Action, is_endless: bool) -> String {
    match action {
        Action::Background { name, action } => {
            format!("in the background, as {name}: {}", action_text(action, true))
        }
        Action::Stop(name) => format!("stop {name}"),
        Action::Sessions { count, sql } => format!("{count} sessions: {}", joined(sql, "; ")),
        Action::Nothing => String::new(),
        Action::Sql(sql) => joined(sql, "; "),
        Action::Program(words) => joined(words, " "),
        Action::Shell(shell) => format!("shell: {}", joined([&shell.script], "")),
        Action::Pgbench(pgbench) => pgbench_text(pgbench, is_endless),
        Action::Server(ServerVerb::Stop) => "stop the server".into(),
        Action::Server(ServerVerb::Crash) => "crash the server".into(),
        Action::Server(ServerVerb::Start) => "start the server".into(),
        Action::Server(ServerVerb::ColdStart) => "start the server with cold caches".into(),
    }
}

fn pgbench_text(pgbench: &Pgbench, is_endless: bool) -> String {
    let mut words = vec![format!("pgbench -c {}", pgbench.clients)];
    words.extend(pgbench.threads.map(|threads| format!("-j {threads}")));
    let length = pgbench
        .transactions
        .map_or(format!("-T {}", pgbench.seconds), |count| format!("-t {count}"));
    words.extend((!is_endless).then_some(length));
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
