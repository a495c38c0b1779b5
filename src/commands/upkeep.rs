//! `verify`, `backup`, `restore` and `prune`. All need the store's own folder.

use super::{Context, private_file::PrivateFile};
use crate::client::Client;
use crate::output::{Exit, Format, bad_input, print, print_json, printable};
use anyhow::{Context as _, Result, bail};
use pgduel_coordinator::{DiskFull, Findings, OpenError, is_backup};
use pgduel_proto::wire::{Empty, PruneRequest, Pruned};
use pgduel_proto::{Connection, from_json};
use serde_json::json;
use std::io::{BufReader, Write};
use std::{collections::BTreeSet, fs::File, path::Path, time::Duration};

pub(super) async fn verify(context: &Context, repairs: bool) -> Result<Exit> {
    let findings: Findings = loop {
        let dir = context.target.dir.clone();
        match tokio::task::spawn_blocking(move || pgduel_coordinator::verify(&dir, repairs)).await?
        {
            Ok(findings) => break findings,
            Err(OpenError::Held(Some(holder))) if repairs => {
                bail!("process {} uses the store. Stop it before a repair.", holder.pid)
            }
            Err(OpenError::Held(Some(holder))) => {
                let documents =
                    Client::new(&Connection::local(&holder.socket)?).rpc.verify(Empty {}).await?;
                break from_json(&documents.into_inner().json.concat())?;
            }
            Err(OpenError::Held(None)) => tokio::time::sleep(Duration::from_millis(50)).await,
            Err(OpenError::Other(error)) => return Err(error),
        }
    };
    let Findings { jobs, damage, lost, kept_in } = &findings;
    let mut lines: Vec<_> = damage
        .iter()
        .map(|it| format!("damaged: {it}"))
        .chain(lost.iter().map(|it| format!("lost: {it}")))
        .collect();
    lines.push(match kept_in {
        Some(kept) => {
            let nothing = if lost.is_empty() { " Nothing is lost." } else { "" };
            format!("The store has been rebuilt, with {jobs} jobs.{nothing} The damaged files are in {}.", kept.display())
        }
        None if damage.is_empty() => format!("The store is whole, with {jobs} jobs."),
        None => "`pgduel verify --repair` rebuilds the store, and keeps the damaged files.".into(),
    });
    match context.format {
        Format::Text => print(&printable(&(lines.join("\n") + "\n")))?,
        Format::Json => print_json(&json!(findings))?,
    };
    Ok(if damage.is_empty() || kept_in.is_some() { Exit::Done } else { Exit::Failed })
}

/// An earlier backup of that name stays until the new one is whole. It holds keys, so its mode is 0600.
pub(super) async fn backup(context: &Context, path: &Path) -> Result<Exit> {
    let cannot = || format!("cannot write {}", path.display());
    let other = |old: &Path| (!is_backup(old)).then_some("is no backup");
    let file = PrivateFile::create(path, &context.target.dir, other)?;
    let receive = async |mut client: Client| {
        let mut chunks = client.rpc.backup(Empty {}).await?.into_inner();
        while let Some(chunk) = chunks.message().await? {
            file.file().write_all(&chunk.data).with_context(cannot)?;
        }
        Ok(())
    };
    context.target.local().once(receive).await?;
    let bytes = file.finish()?.metadata()?.len();
    let text = format!(
        "{} has {}. It holds the fleet's keys, so keep it private.\n",
        path.display(),
        pgduel_model::bytes::show(bytes)
    );
    context.print(&text, json!({ "bytes": bytes }))
}

pub(super) async fn restore(context: &Context, path: &Path) -> Result<Exit> {
    let (dir, refusal) = (context.target.dir.clone(), format!("cannot restore {}", path.display()));
    let backup = BufReader::new(File::open(path).context(refusal.clone()).map_err(bad_input)?);
    let jobs =
        tokio::task::spawn_blocking(move || pgduel_coordinator::restore(&dir, backup)).await?;
    let jobs = jobs
        .context(refusal)
        .map_err(|error| if error.is::<DiskFull>() { error } else { bad_input(error) })?;
    let advice = "Revoke again whomever you have revoked since the backup.";
    context.print(&format!("The store has {jobs} jobs. {advice}\n"), json!({ "jobs": jobs }))
}

pub(super) async fn prune(context: &Context, before: u64, dry_run: bool) -> Result<Exit> {
    let request = PruneRequest { before, dry_run };
    let prune = async |mut client: Client| Ok(client.rpc.prune(request).await?.into_inner());
    let Pruned { jobs, files } = context.target.local().once(prune).await?;
    if let Some(cache) = pgduel_source::Cache::existing(&context.target.dir)? {
        let files = BTreeSet::from_iter(files);
        let cleared = cache.clear(|file| files.contains(&file.to_string()), dry_run);
        cleared.context("the jobs are removed, but their files are still in the cache")?;
    }
    let verb = if dry_run { "would be" } else { "have been" };
    let ids: Vec<_> = jobs.iter().map(u64::to_string).collect();
    context.print(&format!("{} jobs {verb} removed.\n", ids.len()), json!({ "jobs": ids }))
}
