//! Where a report goes, and in which format.

use crate::cli::{AnyFormat, Command, Common, ReviewOptions};
use crate::output::{Exit, bad_input, print, say};
use crate::{access::Target, client::Client};
use anyhow::{Context, Result};
use pgduel_model::Digest;
use pgduel_report::{Format, Report};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub(crate) struct Reporting {
    pub format: Format,
    is_full: bool,
    files: Vec<(PathBuf, Format)>,
}

impl Reporting {
    /// Finds mistakes now, not after hours of sampling.
    pub(crate) fn new(common: &Common, command: &Command) -> Result<Self> {
        let format = match common.format {
            AnyFormat::Text => Format::Text,
            AnyFormat::Json => Format::Json,
            AnyFormat::Markdown => Format::Markdown,
            AnyFormat::Csv => Format::Csv,
            AnyFormat::Html => Format::Html,
        };
        let paths = match command {
            Command::Submit { wait: false, out, job, .. }
                if !out.out.is_empty() || job.gate.fail_if_worse.is_some() =>
            {
                return Err(bad_input("--out and --fail-if-worse need --wait"));
            }
            Command::Run { out, .. }
            | Command::Review(ReviewOptions { out, .. })
            | Command::Report { out, .. }
            | Command::Watch { out, .. }
            | Command::Resume { out, .. }
            | Command::Submit { wait: true, out, .. } => &out.out[..],
            Command::Track(_) | Command::History { .. } if format == Format::Html => &[],
            _ if matches!(format, Format::Text | Format::Json) => &[],
            _ => {
                return Err(bad_input(
                    "this command prints no report, so its --format is text or json",
                ));
            }
        };
        let files = paths.iter().map(|path| Ok((path.clone(), format_for(path)?)));
        Ok(Self { format, is_full: common.full, files: files.collect::<Result<_>>()? })
    }

    /// Whether anything but plain text or JSON on stdout was asked for.
    pub(crate) fn needs_report(&self) -> bool {
        !self.files.is_empty() || !matches!(self.format, Format::Text | Format::Json)
    }

    /// Gives the exit code of the report's gate. `store` has its jobs.
    pub(crate) async fn deliver(&self, mut report: Report, store: &Target) -> Result<Exit> {
        if self.format == Format::Html || self.files.iter().any(|it| it.1 == Format::Html) {
            let patches = download(store, &report.patch_digests()).await.unwrap_or_else(|error| {
                say(&format!("the HTML lacks the patches: {error:#}"));
                HashMap::new()
            });
            report = report.with_patches(|digest| patches.get(&digest).cloned());
        }
        print(&report.render_with(self.format, self.is_full))?;
        for (path, format) in &self.files {
            std::fs::write(path, report.render_with(*format, self.is_full))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let Some(gate) = report.gate() else { return Ok(Exit::Done) };
        say(&gate.message);
        Ok(match (gate.tripped, gate.cleared) {
            (true, _) => Exit::Worse,
            (_, true) => Exit::Done,
            _ if report.has_failed_queries() => Exit::Failed,
            _ => Exit::Undecided,
        })
    }
}

async fn download(store: &Target, files: &[Digest]) -> Result<HashMap<Digest, Vec<u8>>> {
    let work = async |mut client: Client| {
        let mut contents = HashMap::new();
        for file in files {
            contents.insert(*file, client.download(*file).await?);
        }
        Ok(contents)
    };
    store.repeatably(work).await
}

fn format_for(path: &Path) -> Result<Format> {
    let refuse = |cause: &dyn std::fmt::Display| {
        bad_input(format!("cannot write {}: {cause}", path.display()))
    };
    let format = path.extension().and_then(|extension| Format::of_extension(extension.to_str()?));
    let format =
        format.ok_or_else(|| refuse(&"its name must end in .txt, .json, .md, .csv or .html"))?;
    let probe = if path.exists() {
        std::fs::File::options().append(true).open(path)
    } else {
        tempfile::tempfile_in(std::path::absolute(path)?.parent().unwrap_or(path))
    };
    probe.map(|_| format).map_err(|error| refuse(&error))
}
