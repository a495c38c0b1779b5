//! Starts the arms of a pass, each with its followers caught up.

use super::{Arm, buffers, cluster::Cluster, folders::Folders};
use crate::fixture::{Fixtures, Launch, server_paths};
use crate::postgres::{Server, ServerSpec, Waiting, Wiring};
use crate::{context::PointContext, fault::Place};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

impl<'a> Arm<'a> {
    /// Those that have these folders, in order.
    pub(crate) fn start_all(
        context: &'a PointContext<'a>,
        fixtures: &Fixtures,
        folders: &Folders,
    ) -> Result<Vec<Self>> {
        let start = |(slot, (index, data)): (usize, &(usize, PathBuf))| {
            let servers = start_servers(context, *index, &fixtures.launches[*index], data, slot);
            Ok(Self {
                context,
                index: *index,
                steps: &context.point.workloads[*index].steps,
                parked: None,
                loads: Default::default(),
                clients: Default::default(),
                servers: servers.with_context(|| Place::of(*index, &context.arms[*index].name))?,
                remains: Default::default(),
                allowance: Duration::ZERO,
                current_step: (0, Instant::now()),
                in_force: Default::default(),
                cold_reads: None,
            })
        };
        folders.by_arm.iter().enumerate().map(start).collect()
    }
}

fn start_servers<'a>(
    context: &'a PointContext<'a>,
    arm: usize,
    launches: &[Launch],
    data: &Path,
    slot: usize,
) -> Result<Vec<Cluster<'a>>> {
    let (workload, version) =
        (&context.point.workloads[arm], context.arms[arm].installation.major_version());
    let (servers, program) = (&workload.servers, &context.server_program(arm));
    let wiring = Wiring::new(context.workspace, slot, servers, workload.network, version)?;
    wiring.name_databases(&Vec::from_iter(launches.iter().map(|it| &*it.login.database)))?;
    let mut started = Vec::new();
    for (index, (Launch { settings, login }, data)) in
        launches.iter().zip(&server_paths(data, servers)).enumerate()
    {
        let mut server = Server::start(
            context.workspace,
            &ServerSpec { program, data, settings, plug: wiring.plug(index) },
        )?;
        server.login = login.clone();
        server.await_among(servers)?;
        started.push(server);
    }
    if let Some(sql) = wiring.password_sql() {
        for root in servers.roots() {
            let mut connection = started[root].connect_plainly(None)?;
            connection.execute("SET synchronous_commit = local")?;
            connection.execute(&sql).and_then(|()| connection.close())?;
        }
    }
    let waiting = Waiting::for_all_followers(servers, version);
    waiting
        .finish_within(&mut Vec::from_iter(&mut started), context.point.sampling.timeout_seconds)?;
    let mut clusters = started.into_iter().map(Cluster::of).collect::<Result<Vec<_>>>()?;
    if context.task.plan.is_quick {
        buffers::load(&mut clusters[0].server).context("cannot load the buffers")?;
    }
    Ok(clusters)
}
