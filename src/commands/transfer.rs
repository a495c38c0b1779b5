//! `export` and `import`.

use super::Context;
use crate::output::{Exit, bad_input, print_from, say};
use anyhow::{Context as _, Result};
use pgduel_coordinator::export::{Reader, Writer};
use pgduel_model::{decoded, job::JobId, limits};
use pgduel_proto::Files;
use serde_json::json;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek};
use std::path::Path;

pub(super) async fn export(context: &Context, mut jobs: Vec<JobId>) -> Result<Exit> {
    // Through a file, so that a slow reader does not keep the store locked.
    let mut spool = tempfile::tempfile()?;
    let work = async |mut client: crate::client::Client| {
        if jobs.is_empty() {
            jobs.extend(
                client.list(usize::MAX).await?.iter().rev().map(|status| JobId(status.job)),
            );
        }
        let mut writer = Writer::new(BufWriter::new(&spool), jobs.len())?;
        let mut written = HashSet::new();
        for job in jobs {
            let record = client.record(job).await?;
            if !pgduel_model::Secrets::of(&record.plan).is_empty() {
                say(&format!("job {job} needs a password to run, so keep its export private"));
            }
            for file in record.small_files().into_iter().filter(|file| written.insert(*file)) {
                writer.file(client.download(file).await?)?;
            }
            writer.job(record)?;
        }
        Ok(())
    };
    context.target.once(work).await?;
    spool.rewind()?;
    tokio::task::spawn_blocking(move || print_from(spool)).await?
}

pub(super) async fn import(context: &Context, path: &Path) -> Result<Exit> {
    let refuse =
        |cause: anyhow::Error| bad_input(format!("cannot import {}: {cause:#}", path.display()));
    let owned = path.to_owned();
    let file = tokio::task::spawn_blocking(move || rewindable(&owned)).await?.map_err(refuse)?;
    let scratch = pgduel_proto::scratch::temporary_folder()?;
    let files = Files::open(scratch.path().to_owned())?;
    let read = || Reader::new(BufReader::new(decoded((&file).rewind().map(|()| &file)?)), &files);
    // Read through once first, so that a damaged file changes nothing.
    let check = |mut reader: Reader<_>| {
        std::iter::from_fn(|| reader.next_head().transpose()).try_for_each(|job| job.map(drop))
    };
    read().and_then(check).map_err(refuse)?;

    let work = async |mut client: crate::client::Client| {
        let (mut reader, mut outcomes) = (read()?, Vec::new());
        while let Some((job, plan)) = reader.next_head()? {
            client.upload(&files, plan.patch_digests().chain([job.plan])).await?;
            let entries = std::iter::from_fn(|| reader.next_entry().transpose());
            outcomes.push((job.id, client.import(&job, entries).await?));
        }
        Ok(outcomes)
    };
    let outcomes = context.target.repeatably(work).await?;
    let lines = outcomes.iter().map(|(was, now)| {
        let verb = if now.changed { "is now" } else { "was already here, as" };
        format!("job {was} {verb} job {}\n", now.job)
    });
    let objects = outcomes.iter().map(|(was, now)| {
        let (job, was) = (now.job.to_string(), was.to_string());
        json!({ "job": job, "exported_as": was, "changed": now.changed })
    });
    context.print(&lines.collect::<String>(), objects.collect())
}

/// A pipe, such as `-` for standard input, is copied to a file.
fn rewindable(path: &Path) -> Result<File> {
    let mut file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    if !file.metadata()?.is_file() {
        let mut copy = tempfile::tempfile().context("cannot make a temporary file")?;
        io::copy(&mut file.take(limits::IMPORT_BYTES + 1), &mut copy)?;
        file = copy;
    }
    anyhow::ensure!(
        file.metadata()?.len() <= limits::IMPORT_BYTES,
        "it is over the limit of {}",
        limits::mib(limits::IMPORT_BYTES)
    );
    Ok(file)
}
