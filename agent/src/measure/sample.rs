//! One arm's pass through the steps, on a server of its own.

use super::metric::Meter;
use crate::postgres::{Reply, Server, ServerSpec, Session};
use crate::runner::Bench;
use anyhow::{Context, Result};
use pgduel_model::plan::Step;
use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

pub(super) struct Sample<'a> {
    name: &'a str,
    steps: &'a [Step],
    // Declared before the sessions, so that backends are ended before they can start to roll back.
    server: Server<'a>,
    sessions: HashMap<Option<&'a str>, Session>,
    deadline: Instant,
}

impl<'a> Sample<'a> {
    pub(super) fn start(
        bench: &Bench<'a>,
        arm: usize,
        data: &Path,
        settings: &[(String, String)],
        slot: usize,
    ) -> Result<Self> {
        let built = &bench.arms[arm];
        let start = || {
            let mut server = Server::start(
                bench.workspace,
                &ServerSpec { installation: &built.installation, data, settings, slot },
            )?;
            anyhow::Ok((server.connect()?, server))
        };
        let (session, server) = start().with_context(|| format!("arm {}", built.name))?;
        Ok(Self {
            name: &built.name,
            steps: &bench.point.workloads[arm].steps,
            server,
            sessions: HashMap::from([(None, session)]),
            deadline: Instant::now()
                + Duration::from_secs_f64(bench.point.sampling.timeout_seconds),
        })
    }

    /// The value of each measure.
    pub(super) fn run_all(&mut self) -> Result<Vec<Option<f64>>> {
        let mut values = Vec::new();
        for step in self.steps {
            let value = self.run(step).map_err(|error| self.blame(step, error))?;
            values.extend(step.measure.as_ref().map(|_| value));
        }
        Ok(values)
    }

    fn run(&mut self, step: &'a Step) -> Result<Option<f64>> {
        let mut meter = Meter::new(step)?;
        let deadline = Some(self.deadline);
        let session = self.session(step)?;
        for repeat in 1..=step.repeat {
            let (statements, mut reply) = (meter.statements(repeat)?, Reply::default());
            let start = Instant::now();
            for statement in &statements {
                reply.extend(session.execute(statement, deadline)?);
            }
            meter.add(start.elapsed().as_secs_f64(), &reply)?;
            session.check(deadline)?;
        }
        meter.mean()
    }

    fn session(&mut self, step: &'a Step) -> Result<&mut Session> {
        Ok(match self.sessions.entry(step.connection.as_deref()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(self.server.connect()?),
        })
    }

    fn blame(&mut self, step: &Step, error: anyhow::Error) -> anyhow::Error {
        let measure =
            step.measure.as_ref().map(|measure| format!(" ({})", measure.name)).unwrap_or_default();
        self.server
            .explain(error)
            .context(format!("arm {}, step {}{measure}", self.name, step.number))
    }

    /// A crash after the last reply also spoils the sample.
    pub(super) fn finish(mut self) -> Result<()> {
        let alive = self
            .sessions
            .values_mut()
            .try_for_each(|session| session.execute("", Some(self.deadline)).map(drop));
        alive
            .map_err(|error| self.server.explain(error))
            .with_context(|| format!("arm {}, after the last step", self.name))
    }
}
