//! A backup is a tar file of what a store is rebuilt from: its copies, also of unfinished jobs, and its files.

use super::{Store, folder::Folder, ledger::Ledger, lock::Lock, repair, room};
use anyhow::{Context, Result, bail, ensure};
use pgduel_model::Digest;
use pgduel_proto::scratch;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::Path;

const FORMAT: u32 = 1;
/// The last member, so that a backup which is cut short lacks it.
const CONTENTS: &str = "pgduel-backup.json";

#[derive(Serialize, Deserialize)]
struct Contents {
    format: u32,
    jobs: usize,
    files: usize,
    last_job: u64,
}

impl Store {
    /// Commits may come meanwhile. Each job is as it was at some moment.
    pub(crate) fn back_up(&self, to: impl Write) -> Result<()> {
        let mut archive = tar::Builder::new(to);
        let mut add = |path: &Path, write: &dyn Fn(&mut dyn Write) -> Result<()>| {
            let mut member = self.scratch_file()?;
            write(&mut member)?;
            member.rewind()?;
            anyhow::Ok(archive.append_file(path.strip_prefix(&self.folder.0)?, &mut member)?)
        };
        let mut jobs = 0;
        for job in self.all_jobs() {
            let job = job?;
            self.plan(job.plan)?;
            add(&self.folder.copy_of(job.id), &|to| self.write_job(&job, to))?;
            jobs += 1;
        }
        add(&self.folder.parties(), &|to| self.write_parties(to))?;
        let mut files = 0;
        for digest in self.files.all() {
            // One that has just been evicted was not needed.
            let Ok(mut file) = File::open(self.files.path(digest)) else { continue };
            ensure!(
                Digest::of_stream(&file)? == digest,
                "the store's file {digest} is damaged; run `pgduel verify --repair`"
            );
            file.rewind()?;
            archive.append_file(format!("files/{digest}"), &mut file)?;
            files += 1;
        }
        let contents = serde_json::to_vec(&Contents {
            format: FORMAT,
            jobs,
            files,
            last_job: self.tally()?.last_job,
        })?;
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o600);
        archive.append_data(&mut header, CONTENTS, &contents[..])?;
        Ok(archive.into_inner()?.flush()?)
    }
}

/// Whether it is a whole one, as far as the names of its members tell.
pub fn is_backup(path: &Path) -> bool {
    let last = || {
        let mut archive = tar::Archive::new(File::open(path).ok()?);
        let members = archive.entries_with_seek().ok()?.map_while(Result::ok);
        Some(members.last()?.path().ok()?.into_owned())
    };
    last().is_some_and(|name| name == Path::new(CONTENTS))
}

#[derive(Debug, thiserror::Error)]
#[error("the disk of {0} is full. Free some space there, or choose another --dir.")]
pub struct DiskFull(String);

/// Makes the store of a folder that has none. Returns how many jobs it has.
pub fn restore(dir: &Path, backup: impl Read) -> Result<usize> {
    ensure!(
        !super::exists(dir),
        "{} has a store already. Choose another --dir, or move that store away.",
        dir.display()
    );
    // Asked while the scratch folder still takes up its room.
    let blame = |error| match room::is_full(dir, &error) {
        true => DiskFull(dir.display().to_string()).into(),
        false => error,
    };
    let scratch = fs::create_dir_all(dir).and_then(|()| scratch::folder(dir, 0o700));
    let scratch = scratch.map_err(|error| blame(error.into()))?;
    restore_by_way_of(scratch.path(), dir, backup).map_err(blame)
}

fn restore_by_way_of(scratch: &Path, dir: &Path, backup: impl Read) -> Result<usize> {
    let folder = Folder::within(scratch);
    let lock = Lock::take(scratch, &folder.0)?;
    let contents = unpack(backup, &folder)
        .context("it is no backup from `pgduel backup`, or it is damaged or cut short")?;
    ensure!(contents.format <= FORMAT, "it has format {}. Upgrade pgduel.", contents.format);
    let mut ledger = Ledger::default();
    ledger.last_job = contents.last_job;
    let rebuilt = repair::rebuild(&folder, None, false, ledger, &mut Vec::new())?;
    let store = repair::adopt(&folder, rebuilt, lock)?;
    ensure!(store.all_jobs().count() == contents.jobs, "some of its jobs cannot be read");
    drop(store);
    // Commands that found no store may have left its lock.
    fs::remove_file(dir.join("store/lock")).ok();
    fs::rename(&folder.0, dir.join("store"))?;
    Ok(File::open(dir)?.sync_all().map(|()| contents.jobs)?)
}

fn unpack(backup: impl Read, folder: &Folder) -> Result<Contents> {
    let files = pgduel_proto::Files::open(folder.files())?;
    let mut archive = tar::Archive::new(backup);
    for member in archive.entries()? {
        let mut member = member?;
        let name = member.path()?.to_string_lossy().into_owned();
        let job = name
            .strip_prefix("jobs/")
            .and_then(|rest| rest.strip_suffix(".jsonl.gz")?.parse().ok());
        let mut keep =
            |path: &Path| folder.replace(path, |to| Ok(std::io::copy(&mut member, to).map(drop)?));
        if let Some(id) = job {
            keep(&folder.copy_of(id)).and_then(|()| folder.check_copy(id))?;
        } else if folder.parties().ends_with(&name) {
            keep(&folder.parties())?;
        } else if let Some(digest) = name.strip_prefix("files/") {
            ensure!(files.add(member)?.to_string() == digest, "{name} does not match its hash");
        } else if name == CONTENTS {
            let contents: Contents = serde_json::from_reader(member)?;
            ensure!(
                (contents.jobs, contents.files) == (folder.copied_jobs().len(), files.all().len()),
                "members are missing"
            );
            return folder.read_parties().map(|_| contents);
        }
    }
    bail!("it lacks its last member")
}
