//! The part of the released surface that shows without a server.

use crate::support::*;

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
