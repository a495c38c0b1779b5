//! The same GRANT timed the usual way: hyperfine, with `--prepare` restoring the fixture.

use crate::{Lab, numbers, support::read};
use std::time::Instant;

/// usage: server INSTALLATION (fixture | restore | stop)
const SERVER: &str = r#"
set -e
[ "$(id -u)" != 0 ] || exec runuser -u nobody -- "$0" "$@"
bin=$1/bin; here=$(cd "$(dirname "$0")/usual" && pwd); cd "$here"
settings="-c listen_addresses= -k $here -c shared_buffers=2GB -c max_locks_per_transaction=400 -c fsync=off"
settings="$settings -c synchronous_commit=off -c full_page_writes=off -c autovacuum=off -c io_method=sync"
[ ! -f data/postmaster.pid ] || "$bin/pg_ctl" -s -D data -m immediate stop
rm -rf data
case $2 in
fixture)
  "$bin/initdb" -N -U postgres -A trust --no-locale fixture >/dev/null
  "$bin/pg_ctl" -s -D fixture -l log -o "$settings" start
  { echo 'CREATE ROLE r; CREATE SCHEMA s;'
    seq 20000 | sed 's/.*/CREATE TABLE s.t&();/'
    seq 20 | sed 's/.*/GRANT SELECT ON ALL TABLES IN SCHEMA s TO r; REVOKE ALL ON ALL TABLES IN SCHEMA s FROM r;/'
    echo 'CHECKPOINT; SELECT count(*) FROM pg_class;'
  } | "$bin/psql" -Xq -h "$here" -U postgres >/dev/null
  "$bin/pg_ctl" -s -D fixture stop
  "$bin/pg_resetwal" fixture >/dev/null ;;
restore)
  cp -a fixture data
  "$bin/pg_ctl" -s -D data -l log -o "$settings" start ;;
esac
"#;

/// The width of Welch's 95% interval on the log times, from as many runs as fit in `seconds`.
pub(crate) fn interval_width(lab: &Lab, installations: &[String], seconds: f64) -> f64 {
    let sandbox = lab.sandbox.script("server", SERVER);
    // A job's own folder is private.
    let copy = |(arm, built): (usize, &String)| {
        sandbox.shell(&format!("cp -a {built} arm{arm}; chmod -R a+rX arm{arm}"));
        sandbox.path(&format!("arm{arm}")).display().to_string()
    };
    let installations = Vec::from_iter(installations.iter().enumerate().map(copy));
    sandbox.shell(&format!("mkdir -m 777 usual; ./server {} fixture", installations[0]));
    let hyperfine = |runs: usize| {
        let start = Instant::now();
        sandbox.shell(&format!(
            "hyperfine --runs {runs} --export-json times.json -L arm {} --prepare './server {{arm}} restore' \
             \"{{arm}}/bin/psql -Xq -h $PWD/usual -U postgres -c 'GRANT SELECT ON ALL TABLES IN SCHEMA s TO r'\"",
            installations.join(",")
        ));
        start.elapsed().as_secs_f64()
    };
    let runs = (seconds / (hyperfine(3) / 3.0)).round() as usize;
    let taken = hyperfine(runs);
    sandbox.shell(&format!("./server {} stop", installations[0]));

    let results: serde_json::Value =
        serde_json::from_str(&read(sandbox.path("times.json"))).unwrap();
    let [a, b] = [0, 1].map(|arm| {
        let times = numbers(&results["results"][arm]["times"]);
        pgduel_model::stats::pair_deviation(&vec![1.0; runs], &times).unwrap().powi(2) / runs as f64
    });
    let freedom = (a + b).powi(2) / (a * a + b * b) * (runs - 1) as f64;
    // The start of the Cornish-Fisher series for Student's 97.5% quantile.
    let quantile = 1.96 + 2.372 / freedom + 2.823 / freedom.powi(2);
    let width = 2.0 * quantile * (a + b).sqrt();
    println!(
        "  hyperfine: {runs} runs an arm in {taken:.0} s; its interval is {:.1}% wide",
        100.0 * width
    );
    width
}
