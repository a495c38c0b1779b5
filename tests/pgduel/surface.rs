//! What programs may rely on. `tests/data/surface.txt` lists it as released, and may only grow:
//! a new line there is a new promise, and none is ever changed or removed.

use crate::support::*;
use prost::Message;
use prost_types::{DescriptorProto, FileDescriptorSet};
use serde_json::Value;
use std::collections::BTreeSet;

type Lines = BTreeSet<String>;

/// Fails for each released line with this start that is not among those found.
#[track_caller]
fn assert_kept(start: &str, found: Lines) {
    let snapshot = read(project("tests/data/surface.txt"));
    let released: Vec<_> = snapshot.lines().filter(|line| line.starts_with(start)).collect();
    // With --nocapture, this shows what a release would add.
    found
        .iter()
        .filter(|line| !released.contains(&line.as_str()))
        .for_each(|line| println!("new: {line}"));
    let lost: Vec<_> = released.iter().filter(|line| !found.contains(**line)).collect();
    assert!(!released.is_empty() && lost.is_empty(), "no longer there: {lost:#?}");
}

/// The path and type of each field. Names that the user chose count as one.
fn add_fields(path: &str, value: &Value, lines: &mut Lines) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "text",
        Value::Array(items) => {
            items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, lines));
            "list"
        }
        Value::Object(fields) => {
            let is_users =
                [".params", ".settings", ".labels"].iter().any(|end| path.ends_with(end));
            let fixed = fields.iter().filter(|_| !is_users);
            fixed.for_each(|(key, value)| add_fields(&format!("{path}.{key}"), value, lines));
            "object"
        }
    };
    lines.insert(format!("{path}: {kind}"));
}

#[track_caller]
pub(crate) fn assert_fields_kept<'a>(name: &str, outputs: impl IntoIterator<Item = &'a Value>) {
    let (start, mut lines) = (format!("json {name} "), Lines::new());
    outputs.into_iter().for_each(|output| add_fields(&start, output, &mut lines));
    assert_kept(&start, lines);
}

#[test]
fn commands_and_options_are_kept() {
    let (sandbox, mut lines) = (Sandbox::new(), Lines::new());
    let help = sandbox.pgduel("--help").exits(0).stdout;
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands =
        commands.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    for command in
        commands.filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help")
    {
        let help = sandbox.pgduel(&format!("{command} -h")).exits(0).stdout.replace('\n', " \n");
        lines.insert(format!("command {command}"));
        for line in
            help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"))
        {
            let flags = line.split_whitespace().take_while(|word| word.starts_with('-'));
            lines.extend(
                flags.map(|flag| format!("command {command} {}", flag.trim_end_matches(','))),
            );
        }
        for (mark, what) in [("[env: ", "reads"), ("[possible values: ", "takes")] {
            let help = help.split_whitespace().collect::<Vec<_>>().join(" ");
            let lists = help.split(mark).skip(1).filter_map(|rest| rest.split(['=', ']']).next());
            lines.extend(
                lists
                    .flat_map(|list| list.split(", "))
                    .map(|it| format!("command {command} {what} {it}")),
            );
        }
    }
    lines.extend(
        texts(&sandbox.json("list"), "name").iter().map(|name| format!("command show {name}")),
    );
    assert_kept("command ", lines);
}

#[test]
fn spec_keys_and_their_choices_are_kept() {
    let (sandbox, mut lines) = (Sandbox::new(), Lines::new());
    let measured = "measure = 'm', sql = 'TABLE t'";
    // The error for a word that is like none lists all that there are.
    for (place, spec) in [
        ("top", "? = 1".to_owned()),
        ("build", "build.? = 1".into()),
        ("arm", "arm = [{ ? = 1 }]".into()),
        ("settings", "settings.a = { value = 1, ? = 1 }".into()),
        ("fixture", "fixture.? = 1".into()),
        ("fixture.share", "fixture.share = '?'".into()),
        ("setup", "setup = [{ ? = 1 }]".into()),
        ("needs", "needs.? = 1".into()),
        ("sampling", "sampling.? = 1".into()),
        ("sampling.method", "sampling.method = '?'".into()),
        ("step", "step = [{ ? = 1 }]".into()),
        ("step.metric", format!("step = [{{ {measured}, metric = '?' }}]")),
        ("step.metric", format!("step = [{{ {measured}, metric.? = 1 }}]")),
        ("step.metric.explain", format!("step = [{{ {measured}, metric.explain = '?' }}]")),
        ("step.better", format!("step = [{{ {measured}, better = '?' }}]")),
        ("step.expect", format!("step = [{{ {measured}, expect.? = 1 }}]")),
        ("step.pgbench", "step = [{ pgbench.? = 1 }]".into()),
        ("step.pgbench.builtin", "step = [{ pgbench.builtin = '?' }]".into()),
        ("step.pgbench.protocol", "step = [{ pgbench = { script = '', protocol = '?' } }]".into()),
    ] {
        let steps = if place.starts_with("step") {
            String::new()
        } else {
            format!("step = [{{ {measured} }}]")
        };
        sandbox.write("spec.toml", format!("{}\n{steps}", spec.replace('?', "zzzzzzzzzzzz")));
        let error = sandbox.pgduel("check spec.toml").exits(2).says("expected one of: ").stderr;
        let words = error.lines().find_map(|line| line.split_once("expected one of: ")).unwrap().1;
        lines.extend(words.split(", ").map(|word| format!("spec {place}: {word}")));
    }
    assert_kept("spec ", lines);
}

#[test]
fn rpcs_and_their_messages_are_kept() {
    let file = FileDescriptorSet::decode(pgduel_proto::wire::DESCRIPTORS).unwrap().file.remove(0);
    let fields = |message: &DescriptorProto| {
        let lines = message.field.iter().map(|it| {
            let kind = format!("{:?} {:?} {}", it.label(), it.r#type(), it.type_name());
            format!(
                "rpc field {}.{} = {}: {}",
                message.name(),
                it.name(),
                it.number(),
                kind.trim_end()
            )
        });
        lines.collect::<Vec<_>>()
    };
    let mut lines: Lines = file.message_type.iter().flat_map(fields).collect();
    for service in &file.service {
        lines.extend(service.method.iter().map(|it| {
            let [from, to] = [it.client_streaming(), it.server_streaming()]
                .map(|streams| if streams { "stream " } else { "" });
            let name = format!("{}.{}/{}", file.package(), service.name(), it.name());
            format!("rpc {name}: {from}{} to {to}{}", it.input_type(), it.output_type())
        }));
    }
    assert_kept("rpc ", lines);
}

#[test]
fn json_fields_routes_and_exit_codes_are_kept() {
    let fleet = Fleet::new();
    let (sandbox, url) = (&fleet.sandbox, fleet.coordinator().says("web pages at "));
    let data = project("tests/data/format-1/export.jsonl");
    assert_fields_kept("import", [&fleet.json(&format!("import {data}"))]);
    let agent = fleet.agent("a", "--label rack=1 --format json");
    let spec = two_arms(&step("SELECT 1 / (${n} - 1)", "")) + "[params]\nn = [1, 2]";
    let submitted = fleet.submit(&spec, "--pairs 1 --method alternate");
    let failed = fleet.user(&format!("watch {submitted} --format json")).finish().json();
    let queued = fleet.json("submit spec.toml --on os=other");
    let gated = fleet.user("report 1 --fail-if-worse 5000 --format json").finish();
    assert_fields_kept("report", &[fleet.json("report 1"), fleet.json("report 2"), failed]);
    assert_fields_kept("submit", [&queued]);
    for command in ["jobs", "agents", "logs 1", "cancel 4", "resume 4"] {
        assert_fields_kept(command.split(' ').next().unwrap(), [&fleet.json(command)]);
    }
    assert_fields_kept("agent", [&agent.stop(nix::sys::signal::Signal::SIGTERM).json()]);
    sandbox.small_source("pg", "").write("four.patch", SMALL_PATCH);
    let enroll = "enroll user b --dir hub --url localhost:1 --out b.key";
    for command in [
        "list",
        "show drop-tables",
        "gc -n",
        "check drop-tables --base pg --patch four.patch",
        enroll,
        "revoke user b --dir hub",
    ] {
        assert_fields_kept(command.split(' ').next().unwrap(), [&sandbox.json(command)]);
    }

    let files = [
        "logs",
        "export.jsonl",
        "report.txt",
        "report.md",
        "report.html",
        "report.csv",
        "report.json",
    ];
    let routes = ["/", "/before/2", "/jobs/1"]
        .map(String::from)
        .into_iter()
        .chain(files.map(|it| format!("/jobs/1/{it}")));
    let status =
        |route| format!("route {route}: {}", request(&url, &format!("GET {route}"), "localhost").0);
    assert_kept("route ", routes.map(status).collect());

    let watching = fleet.user("watch 4");
    watching.says("waiting");
    let endings = [
        ("done", fleet.user("report 1").finish()),
        ("a failed job", fleet.user("watch 3").finish()),
        ("too few pairs for a gate", gated),
        ("an unknown job", fleet.user("report 9").finish()),
        ("bad usage", sandbox.pgduel("run")),
        (
            "a gate that trips",
            sandbox.run(
                &two_arms(&step("SELECT ${x}", "metric = 'result'")),
                "--pairs 6 --method alternate --fail-if-worse 5",
            ),
        ),
        ("Ctrl-C", watching.stop(nix::sys::signal::Signal::SIGINT)),
    ];
    assert_fields_kept("gate", [&endings[5].1.json()["gate"]]);
    assert_kept(
        "exit ",
        endings.iter().map(|(name, it)| format!("exit {}: {name}", it.code.unwrap())).collect(),
    );
}
