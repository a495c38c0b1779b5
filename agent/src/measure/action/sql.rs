//! A step of SQL, one statement at a time.

use crate::measure::{meter::Meter, probe::Outcome};
use crate::postgres::{Reply, Session};
use anyhow::Result;
use std::time::Instant;

pub(super) fn run(session: &mut Session, repeat: u64, meter: &mut Meter) -> Result<Outcome> {
    let (statements, mut reply) = (meter.statements(repeat)?, Reply::default());
    meter.begin(session.pid());
    let start = Instant::now();
    for statement in &statements {
        reply.extend(session.execute(statement)?);
    }
    let seconds = start.elapsed().as_secs_f64();
    session.check().map(|()| Outcome { seconds, reply, tps: None })
}
