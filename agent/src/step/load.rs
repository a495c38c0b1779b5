//! Starts and ends the steps that run in the background.

use super::meter::{Means, Meter};
use super::{clock::Clock, outcome::Outcome, pgbench, printed, sql::Statements};
use crate::arm::{self, Arm, Ending, Load, Orders, Remains, Repeater, Yield};
use crate::cancel::CHECK_EVERY;
use crate::postgres::{Launcher, Program, Session};
use anyhow::{Context, Result, bail};
use pgduel_model::plan::{Action, Pgbench, Step};
use pgduel_model::{Template, sql};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// How soon a repeater hears that it is called off.
const LISTEN_EVERY: Duration = Duration::from_millis(20);
/// Of pgbench's own first connection, which it closes before its clients start.
const PREPARING: &str = r"'^select (count[(][*][)] from pgbench_branches|o[.]n,)'";

/// Before this version a deadlock or a serialization failure aborts pgbench's client.
const OUTLIVES_FAILURES_FROM: u32 = 15;

/// By which its backends are found.
fn application_name(step: usize) -> String {
    format!("pgduel background {step}")
}

fn backends(step: usize) -> String {
    format!(
        "FROM pg_catalog.pg_stat_get_activity(NULL) WHERE application_name = '{}'",
        application_name(step)
    )
}

/// Returns once it is under way.
pub(super) fn start(arm: &mut Arm, index: usize, action: &Action) -> Result<()> {
    let (step, installation) = (arm.steps[index].clone(), arm.context.installation(arm.index));
    // It inherits the client's cores, if the user has set those.
    let _pinned = arm::pin(std::slice::from_ref(arm), index, arm.context.task.cores.as_ref())?;
    let program = match action {
        Action::Sql(sql) => {
            let (mut session, sql) = (arm.open_client_session(index)?, sql.clone());
            session.execute(&format!("SET application_name = '{}'", application_name(index)))?;
            let repeater =
                Repeater::start(move |orders| repeat_sql(&step, &sql, &mut session, orders));
            arm.loads.insert(index, Load::Repeater(repeater));
            return Ok(());
        }
        Action::Pgbench(it) => pgbench::program(arm, index, it, 1, None)?,
        Action::Program(words) => {
            Program::of(installation, words, 1)?.printing(step.reads_output())
        }
        Action::Shell(shell) => Program::in_shell(installation, shell, 1)?,
        _ => bail!("this step cannot run in the background"),
    };
    let mut launcher = arm.launcher(index, &program)?;
    launcher.command.env("PGAPPNAME", application_name(index));
    if let Action::Pgbench(pgbench) = action {
        // One that is cut short prints no summary of its failed transactions.
        if arm.built().installation.major_version() >= OUTLIVES_FAILURES_FROM
            && !pgbench.has_option("--max-tries")
        {
            launcher.command.arg("--verbose-errors");
        }
        arm.loads.insert(index, Load::Client(launcher.start()?));
        return await_clients(arm, index, pgbench);
    }
    let (has_begun, beginning) = mpsc::channel();
    let repeater =
        Repeater::start(move |orders| repeat_program(&step, &launcher, orders, &has_begun));
    arm.loads.insert(index, Load::Repeater(repeater));
    beginning.recv().ok();
    Ok(())
}

fn await_clients(arm: &mut Arm, index: usize, pgbench: &Pgbench) -> Result<()> {
    let count = if pgbench.has_option("--connect") { 1 } else { pgbench.clients };
    let has_begun = format!("state = 'disabled' OR query <> '' AND query !~ {PREPARING}");
    arm.await_true(
        index,
        format!("SELECT count(*) >= {count} AND bool_or({has_begun}) {}", backends(index)),
    )
}

fn repeat_sql(
    step: &Step,
    sql: &[Template],
    session: &mut Session,
    orders: &Orders,
) -> Result<Yield> {
    let mut meter = Meter::new(step, 1)?;
    for repeat in (1..).take_while(|repeat| *repeat == 1 || orders.ending().is_none()) {
        let mut statements = Statements::new(sql::statements(sql, repeat)?);
        let time = loop {
            match statements.poll(session, Instant::now() + LISTEN_EVERY)? {
                Some((_, time)) => break time,
                None if orders.ending() == Some(Ending::AtOnce) => return Ok(Yield::default()),
                None => {}
            }
        };
        meter.add(repeat, &Outcome::of(&Clock::default(), time))?;
    }
    Ok(Yield { values: meter.means()?.values, caution: None })
}

fn repeat_program(
    step: &Step,
    launcher: &Launcher,
    orders: &Orders,
    has_begun: &mpsc::Sender<()>,
) -> Result<Yield> {
    let (mut meter, mut caution) = (Meter::new(step, 1)?, None);
    for repeat in (1..).take_while(|repeat| *repeat == 1 || orders.ending().is_none()) {
        let running = launcher.start()?;
        has_begun.send(()).ok();
        while !running.wait(Instant::now() + LISTEN_EVERY) {
            if orders.ending() == Some(Ending::AtOnce) {
                return Ok(Yield {
                    caution: caution.or(running.cut_short()?.caution()),
                    ..Yield::default()
                });
            }
        }
        let ran = running.finish()?;
        caution = caution.or(ran.caution());
        let outcome = Outcome::of(&Clock::default(), ran.time.clone());
        meter.add(repeat, &Outcome { printed: printed::read(step, &ran)?, ..outcome })?;
    }
    Ok(Yield { values: meter.means()?.values, caution })
}

/// Leaves its remains with the arm. One whose value `is_wanted` first finishes what it has begun, or a stall would go unseen.
pub(crate) fn stop(arm: &mut Arm, index: usize, is_wanted: bool) -> Result<()> {
    let Some(load) = arm.loads.remove(&index) else { return Ok(()) };
    let remains = end(arm, load, is_wanted).with_context(|| arm.load_has_failed(index))?;
    // The other steps have then not had their load.
    if let Remains::OfRepeater(Yield { caution: Some(reason), .. }) = &remains {
        arm.context.journal.withhold([], &[arm.index], reason.clone());
    }
    arm.remains.insert(index, remains);
    if !arm.is_running(index) {
        return Ok(());
    }
    // A backend notices that its client has gone only at the end of its statement.
    arm.await_true(
        index,
        format!("SELECT count(pg_catalog.pg_terminate_backend(pid)) = 0 {}", backends(index)),
    )
}

fn end(arm: &Arm, load: Load, is_wanted: bool) -> Result<Remains> {
    match load {
        Load::Client(client) if !is_wanted => client.cut_short().map(Remains::OfClient),
        Load::Client(client) => {
            client.ring_alarm();
            while !client.wait(Instant::now() + CHECK_EVERY) {
                arm.check()?;
            }
            client.finish().map(Remains::OfClient)
        }
        Load::Repeater(repeater) => {
            repeater.end(if is_wanted { Ending::AfterThisRepeat } else { Ending::AtOnce });
            while !repeater.has_ended() {
                arm.check()?;
                std::thread::sleep(Duration::from_millis(1));
            }
            repeater.finish().map(Remains::OfRepeater)
        }
    }
}

/// Of one that was wanted when it was stopped.
pub(crate) fn means(arm: &mut Arm, index: usize) -> Result<Means> {
    let step = &arm.steps[index];
    match (arm.remains.remove(&index), step.action.pgbench()) {
        (Some(Remains::OfClient(ran)), Some(pgbench)) => {
            let mut meter = Meter::new(step, 1)?;
            meter.add(1, &pgbench::read(arm, index, pgbench, &ran, &Clock::default())?)?;
            meter.means()
        }
        (Some(Remains::OfRepeater(given)), _) => {
            Ok(Means { values: given.values, ..Means::default() })
        }
        _ => bail!("it has not run"),
    }
}
