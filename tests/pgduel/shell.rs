//! `shell`, as a step and as a stage.

use crate::support::*;

#[test]
fn shell_finds_the_server_and_values_reach_it_as_text() {
    let spec = r#"
        [params]
        text = "a  b; $(exit 1) `exit 1` \"'\\ *"
        [[setup]]
        shell = "psql -c 'CREATE TABLE t(a text)' && test -f $PGDATA/PG_VERSION"
        [[step]]
        measure = "m"
        shell = '''
        # It's the same in any quotes.
        printf '%s\n' ${text} "${text}" '${text}' "$(case a in a) printf %s ${text};; esac)" | psql -c "COPY t FROM STDIN (FORMAT csv, QUOTE '~')"'''
        [[step]]
        sql = "SELECT count(*) FROM t WHERE a = $q$${text}$q$"
        expect = 4
    "#;
    let sandbox = Sandbox::new();
    let options = format!("--base {} --pairs 1", installation());
    sandbox.run(spec, &options).exits(0);
    sandbox
        .run(&spec.replace("# It's", "cat <<END"), &options)
        .exits(2)
        .says("cannot be kept from being code");
    sandbox.run(&spec.replace("$PGDATA", "${PGDATA}"), &options).exits(2).says("without braces");
}

#[test]
fn shells_children_end_with_it_and_its_trouble_is_shown() {
    let sandbox = Sandbox::new();
    let run = |script: &str| {
        let spec =
            format!("sampling.timeout = '20s'\n[[step]]\nmeasure = 'm'\nshell = '''{script}'''");
        let finished = sandbox.run(&spec, &format!("--base {} --pairs 1", installation()));
        assert_eq!(sandbox.workers("state"), [], "{script}");
        finished
    };
    run("sleep 600 & pg_basebackup -c fast -D copy && pg_ctl -D copy -w -l log -o \"-k $PGHOST -p 6000 -h ''\" start").exits(0);
    run("echo last words; exit 7").exits(1).says("the shell failed (exit status: 7):\nlast words");
    let broken = "[[step]]\nmeasure = 'm'\nshell = 'echo \"SELECT 1 / (2 - ${x})\" | psql'";
    assert_eq!(
        withheld(&sandbox.run(&two_arms(broken), "--pairs 1").exits(0).json()),
        ["shell-error"]
    );
    let hanging = "[[step]]\nmeasure = 'm'\nshell = 'echo so far; sleep 600 & sleep 600'\n[sampling]\ntimeout = '1s'";
    sandbox
        .run(&two_arms(hanging), "--pairs 1")
        .exits(1)
        .says("timed out")
        .says("printed:\nso far");
    assert_eq!(sandbox.workers("state"), []);
}
