//! Counters: read before a step and after it, and never while it runs.

mod statistics;

use super::{Arm, cluster::Cluster};
use crate::fault::Blame;
use crate::host::{self, CpuEvent, CpuEvents};
use crate::postgres::{Queries, number, quoted};
use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use pgduel_model::event::Fault;
use pgduel_model::plan::{Counter, Metric, Plan, Step};
use statistics::Observer;
use std::{collections::BTreeSet, time::Duration};

fn of(step: &Step) -> impl Iterator<Item = (&str, &Counter)> {
    step.extras.iter().filter_map(|it| {
        if let Metric::Counter(counter) = &it.metric { Some((&*it.name, counter)) } else { None }
    })
}

fn cpu_event(counter: &Counter) -> Option<CpuEvent> {
    match counter {
        Counter::Instructions => Some(CpuEvent::Instructions),
        Counter::Cycles => Some(CpuEvent::Cycles),
        _ => None,
    }
}

/// Refuses those that this host lacks.
pub(crate) fn check_cpu_events(plan: &Plan) -> Result<()> {
    let events =
        plan.steps().flat_map(of).filter_map(|(name, counter)| Some((name, cpu_event(counter)?)));
    for (name, event) in std::collections::BTreeMap::from_iter(events) {
        let refusal = || {
            format!(
                "this host cannot count `{name}`. Most virtual machines cannot, and kernel.perf_event_paranoid must be at most 2"
            )
        };
        CpuEvents::start(event, &[Pid::this()]).with_context(refusal).blame(Fault::Host)?;
    }
    Ok(())
}

/// One arm's counters, as they stood before a step.
pub(crate) struct Counting<'a> {
    index: usize,
    step: &'a Step,
    observer: Observer,
    /// For each of the step's counters.
    before: Vec<f64>,
    cpu_events: Vec<Option<CpuEvents>>,
    /// As last read, if a counter depends on them.
    epochs: BTreeSet<String>,
    has_lost_database: bool,
    exited_cpu: Duration,
}

pub(crate) struct Counts {
    /// How much each counter has grown.
    pub growth: Vec<f64>,
    /// Some of the CPU time may be that of processes that have exited.
    pub has_exited_cpu: bool,
}

/// Each reading moves the counters that come after it here, and so lies outside theirs.
#[derive(Clone, Copy, PartialEq)]
enum Layer {
    Own,
    Statistics,
    Cpu,
}

impl<'a> Counting<'a> {
    /// `None` for a step that has no counter.
    pub(crate) fn begin(arm: &mut Arm<'a>, index: usize) -> Result<Option<Self>> {
        let (step, version) = (&arm.steps[index], arm.built().installation.major_version());
        // What other servers and the load hold open is no client of the step's.
        let expects_others = arm.is_busy() && !of(step).any(|(_, it)| it.is_from_statistics());
        let cluster = arm.server_of(index);
        let count = of(step).count();
        if count == 0 {
            return Ok(None);
        }
        let observer = Observer::open(cluster, step, version, expects_others)?;
        let mut counting = Self {
            index,
            step,
            epochs: BTreeSet::new(),
            has_lost_database: false,
            exited_cpu: host::exited_children_cpu(cluster.server.pid()),
            observer,
            before: Vec::new(),
            cpu_events: (0..count).map(|_| None).collect(),
        };
        counting.before = counting.read(cluster, [Layer::Own, Layer::Statistics, Layer::Cpu])?;
        Ok(Some(counting))
    }

    pub(crate) fn end(mut self, arm: &mut Arm) -> Result<Counts> {
        let cluster = arm.server_of(self.index);
        self.observer.await_clients(cluster)?;
        let after = self.read(cluster, [Layer::Cpu, Layer::Statistics, Layer::Own])?;
        let growth: Vec<_> =
            after.iter().zip(&self.before).map(|(after, before)| after - before).collect();
        for ((name, counter), growth) in of(self.step).zip(&growth) {
            let has_fallen = *growth < 0.0
                && statistics::comes_late(counter)
                && !matches!(counter, Counter::Sql(_));
            ensure!(
                !(has_fallen || self.has_lost_database && statistics::is_by_database(counter)),
                "the counter `{name}` is lost, because the step drops a database or resets the statistics"
            );
        }
        let has_exited_cpu = self.step.has_client()
            || host::exited_children_cpu(cluster.server.pid()) != self.exited_cpu;
        self.observer.close(cluster).map(|()| Counts { growth, has_exited_cpu })
    }

    fn read(&mut self, cluster: &mut Cluster, order: [Layer; 3]) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.cpu_events.len()];
        for layer in order {
            let layer_of = |counter: &Counter| match counter {
                Counter::Sql(_) => Layer::Own,
                Counter::Cpu | Counter::Instructions | Counter::Cycles => Layer::Cpu,
                _ => Layer::Statistics,
            };
            let own: Vec<_> = of(self.step)
                .enumerate()
                .filter(|(_, (_, counter))| layer_of(counter) == layer)
                .collect();
            if own.iter().any(|(_, (_, counter))| statistics::comes_late(counter)) {
                self.observer.flush(cluster, self.step, layer == Layer::Statistics)?;
            }
            if own.iter().any(|(_, (_, counter))| statistics::is_by_database(counter)) {
                let earlier = std::mem::replace(&mut self.epochs, self.observer.epochs()?);
                self.has_lost_database = !earlier.is_subset(&self.epochs);
            }
            for (index, (name, counter)) in own {
                values[index] = self
                    .value(cluster, index, counter)
                    .with_context(|| format!("the counter `{name}`"))?;
            }
        }
        Ok(values)
    }

    fn value(&mut self, cluster: &mut Cluster, index: usize, counter: &Counter) -> Result<f64> {
        let (postmaster, observer) = (cluster.server.pid(), self.observer.pid());
        let text = match (counter, cpu_event(counter), &mut self.cpu_events[index]) {
            (.., Some(counting)) => return counting.read(),
            (_, Some(event), place) => {
                let children =
                    host::children(postmaster).into_iter().filter(|pid| *pid != observer);
                let all: Vec<_> = children.chain([postmaster]).collect();
                return place.insert(CpuEvents::start(event, &all)?).read();
            }
            (Counter::Cpu, ..) => {
                cluster.processes().for_each(host::wait_until_off_cpu);
                let own = host::usage(postmaster).context("the server has gone")?.cpu;
                return Ok((own + host::helpers_cpu(postmaster, observer)).as_secs_f64());
            }
            (Counter::Sql(sql), ..) => {
                cluster.session(self.step.connection.as_deref())?.value(sql)?
            }
            _ => self.observer.read(counter)?,
        };
        number(&text).with_context(|| format!("{} is not a number", quoted(&text)))
    }
}
