//! The export: JSON Lines that hold jobs with their specs, patches and samples.
//!
//! A header, then for each job the files that it is the first to need, the job, and its entries.
//! The header and each job say how much follows, so that a file cut short is noticed.

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use pgduel_model::event::Filed;
use pgduel_model::job::Job;
use pgduel_model::plan::Plan;
use pgduel_model::results::{EntryCheck, JobRecord};
use pgduel_model::{Digest, limits};
use pgduel_proto::Files;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, Read, Write};

const FORMAT: u32 = 1;
const LINE_BYTES: u64 = 4 * limits::PATCH_BYTES;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Line {
    PgduelExport {
        format: u32,
        jobs: usize,
    },
    File {
        sha256: Digest,
        #[serde(flatten)]
        content: Content,
    },
    Job {
        record: Job,
        entries: usize,
    },
    Entry(Filed),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Content {
    Text(String),
    Base64(String),
}

pub struct Writer<W>(W);

impl<W: Write> Writer<W> {
    pub fn new(to: W, jobs: usize) -> io::Result<Self> {
        let mut writer = Self(to);
        writer.line(&Line::PgduelExport { format: FORMAT, jobs }).map(|()| writer)
    }

    fn line(&mut self, line: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, line)?;
        self.0.write_all(b"\n")
    }

    pub fn file(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let sha256 = Digest::of(&bytes);
        let content = String::from_utf8(bytes).map_or_else(
            |other| Content::Base64(BASE64_STANDARD.encode(other.as_bytes())),
            Content::Text,
        );
        self.line(&Line::File { sha256, content })
    }

    pub fn job(&mut self, JobRecord { job, entries, .. }: JobRecord) -> io::Result<()> {
        self.head(job, entries.len())?;
        entries.iter().try_for_each(|filed| self.entry(filed))?;
        self.0.flush()
    }

    /// So many entries must follow.
    pub(crate) fn head(&mut self, record: Job, entries: usize) -> io::Result<()> {
        self.line(&Line::Job { record, entries })
    }

    pub(crate) fn entry(&mut self, filed: &Filed<impl Serialize>) -> io::Result<()> {
        self.line(&std::collections::BTreeMap::from([("entry", filed)]))
    }
}

/// Yields an export's jobs, and puts its files into `files`.
pub struct Reader<'a, R> {
    from: R,
    files: &'a Files,
    line_number: usize,
    jobs_left: usize,
    /// The job whose entries come next, and how many are left.
    current: Option<(pgduel_model::job::JobId, EntryCheck, usize)>,
}

impl<'a, R: BufRead> Reader<'a, R> {
    pub fn new(from: R, files: &'a Files) -> Result<Self> {
        let mut reader = Self { from, files, line_number: 0, jobs_left: 0, current: None };
        reader.jobs_left = reader.header()?.context("it is empty")?;
        Ok(reader)
    }

    fn text(&mut self) -> Result<Option<String>> {
        loop {
            let mut text = String::new();
            self.line_number += 1;
            let length = (&mut self.from)
                .take(LINE_BYTES)
                .read_line(&mut text)
                .context("it is not UTF-8 text")?;
            ensure!(
                (length as u64) < LINE_BYTES,
                "line {} is over the limit of {}",
                self.line_number,
                limits::mib(LINE_BYTES)
            );
            // Each of several exports that were joined with `cat` may bring its own mark.
            match text.trim_start_matches('\u{feff}').trim() {
                _ if length == 0 => return Ok(None),
                "" => {}
                line => return Ok(Some(line.to_owned())),
            }
        }
    }

    /// How many jobs follow. The version is read before anything that a later version might change.
    fn header(&mut self) -> Result<Option<usize>> {
        let Some(text) = self.text()? else { return Ok(None) };
        let line: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        match (line["pgduel-export"]["format"].as_u64(), line["pgduel-export"]["jobs"].as_u64()) {
            (Some(format), _) if format > FORMAT.into() => bail!(
                "it has format {format}, and this pgduel reads up to format {FORMAT}. Upgrade pgduel."
            ),
            (Some(_), Some(jobs)) => Ok(Some(jobs as usize)),
            _ => bail!(
                "line {} is not the start of an export from `pgduel export`",
                self.line_number
            ),
        }
    }

    fn line(&mut self) -> Result<Line> {
        let text = self.text()?.context("it is cut short")?;
        serde_json::from_str(&text)
            .with_context(|| format!("line {} is damaged or cut short", self.line_number))
    }

    pub fn next_job(&mut self) -> Result<Option<JobRecord>> {
        let Some((job, plan)) = self.next_head()? else { return Ok(None) };
        let entries =
            std::iter::from_fn(|| self.next_entry().transpose()).collect::<Result<_>>()?;
        Ok(Some(JobRecord { job, plan, entries }))
    }

    /// `None` after the last of the job that [`Self::next_head`] gave.
    pub fn next_entry(&mut self) -> Result<Option<Filed>> {
        let Some((id, mut check, left)) = self.current.take() else { return Ok(None) };
        let of_job = |cause| anyhow!("job {id}: {cause}");
        if left == 0 {
            return check.end().map(|()| None).map_err(of_job);
        }
        let Line::Entry(filed) = self.line()? else {
            bail!("job {id} lacks entries before line {}", self.line_number)
        };
        check.see(&filed).map_err(of_job)?;
        self.current = Some((id, check, left - 1));
        Ok(Some(filed))
    }

    /// A job without its entries. Those of the job before are checked, if they have not been read.
    pub fn next_head(&mut self) -> Result<Option<(Job, Plan)>> {
        while self.next_entry()?.is_some() {}
        // Exports may have been joined with `cat`.
        while self.jobs_left == 0 {
            let Some(jobs) = self.header()? else { return Ok(None) };
            self.jobs_left = jobs;
        }
        self.jobs_left -= 1;
        loop {
            match self.line()? {
                Line::File { sha256, content } => self.keep(sha256, content)?,
                Line::Job { record, entries } => return self.job(record, entries).map(Some),
                _ => bail!("line {} is out of place", self.line_number),
            }
        }
    }

    fn keep(&self, sha256: Digest, content: Content) -> Result<()> {
        let bytes = match content {
            Content::Text(text) => text.into_bytes(),
            Content::Base64(text) => BASE64_STANDARD.decode(text).unwrap_or_default(),
        };
        ensure!(
            self.files.add(&bytes[..])? == sha256,
            "the file in line {} does not match its hash",
            self.line_number
        );
        Ok(())
    }

    fn job(&mut self, job: Job, entries: usize) -> Result<(Job, Plan)> {
        let (id, of_job) = (job.id, |cause| anyhow!("job {}: {cause}", job.id));
        let plan = std::fs::read_to_string(self.files.path(job.plan))
            .with_context(|| format!("job {id} lacks its plan"))?;
        let plan: Plan = plan.parse().map_err(of_job)?;
        ensure!(plan.patch_digests().all(|patch| self.files.has(patch)), "job {id} lacks a patch");
        self.current = Some((id, EntryCheck::new(&job, &plan).map_err(of_job)?, entries));
        Ok((job, plan))
    }
}
