//! A job's progress on stderr: bars on a terminal, plain lines in a log.
//! It draws when an agent reports, which none does while it times, and otherwise only now and then.

use crate::output::{printable, say};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use pgduel_model::event::Progress;
use pgduel_proto::wire::JobStatus;
use std::time::{Duration, Instant};

/// Between two lines about the same stage.
pub(crate) const TICK: Duration = Duration::from_secs(14);

pub(crate) struct Display {
    terminal: Option<MultiProgress>,
    tasks: Vec<Shown>,
}

struct Shown {
    bar: Option<ProgressBar>,
    /// As it was last reported, with its host.
    progress: Progress,
    since: Instant,
    stage_since: Instant,
    has_ended: bool,
}

impl Display {
    pub(crate) fn new() -> Self {
        let terminal = (!ProgressDrawTarget::stderr().is_hidden()).then(MultiProgress::new);
        Self { terminal, tasks: Vec::new() }
    }

    pub(crate) fn show(&mut self, status: &JobStatus) {
        self.tasks.resize_with(status.tasks.len(), Shown::new);
        for (shown, task) in self.tasks.iter_mut().zip(&status.tasks) {
            let mut progress = task.progress();
            let host = if status.local { String::new() } else { format!("{}: ", task.host) };
            progress.stage.insert_str(0, &host);
            shown.has_ended = task.has_ended();
            if progress == shown.progress {
                continue;
            }
            let before = std::mem::replace(&mut shown.progress, progress);
            let Progress { stage, finished, eta, .. } = &shown.progress;
            if !finished.is_empty() && *finished != before.finished {
                let announce = || say(&format!("{host}{finished}"));
                self.terminal.as_ref().map_or_else(announce, |terminal| terminal.suspend(announce));
            }
            shown.since = Instant::now();
            if *stage != before.stage {
                shown.stage_since = shown.since;
            }
            let is_news = *stage != before.stage || eta.is_some() != before.eta.is_some();
            if is_news || self.terminal.is_some() {
                shown.show(self.terminal.as_ref());
            }
        }
    }

    /// Shows that time passes, also where a task has said nothing.
    pub(crate) fn tick(&mut self) {
        let running = self.tasks.iter_mut().filter(|shown| !shown.has_ended);
        running.for_each(|shown| shown.show(self.terminal.as_ref()));
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.tasks
            .iter()
            .filter_map(|shown| shown.bar.as_ref())
            .for_each(ProgressBar::finish_and_clear);
    }
}

impl Shown {
    fn new() -> Self {
        let since = Instant::now();
        Self {
            bar: None,
            progress: Progress::default(),
            since,
            stage_since: since,
            has_ended: false,
        }
    }

    fn show(&mut self, terminal: Option<&MultiProgress>) {
        let (mut progress, waited) = (self.progress.clone(), self.since.elapsed().as_secs());
        let estimates = progress.eta.iter_mut().flatten();
        estimates.for_each(|seconds| *seconds = seconds.saturating_sub(waited));
        let in_stage = Duration::from_secs(self.stage_since.elapsed().as_secs());
        if in_stage >= TICK / 2 {
            progress.stage += &format!(" (for {})", humantime::format_duration(in_stage));
        }
        let Some(terminal) = terminal else {
            return say(format!("{} {}", progress.stage, progress.numbers()).trim_end());
        };
        let bar = self.bar.get_or_insert_with(|| terminal.add(ProgressBar::no_length()));
        let template =
            if progress.total > 0 { "{wide_msg}\n[{bar:40}] {prefix}" } else { "{wide_msg}" };
        bar.set_style(
            ProgressStyle::with_template(template)
                .expect("the template is valid")
                .progress_chars("=> "),
        );
        bar.update(|state| {
            state.set_len(progress.total);
            state.set_pos(progress.done);
        });
        bar.set_prefix(progress.numbers());
        bar.set_message(printable(&progress.stage));
        bar.force_draw();
    }
}
