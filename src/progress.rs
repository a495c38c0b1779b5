//! A job's progress on stderr: bars on a terminal, plain lines in a log.
//! It draws only when an agent reports, and agents are silent while they time.

use crate::output::{printable, say};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use pgduel_model::event::Progress;
use pgduel_proto::wire::JobStatus;
use std::time::{Duration, Instant};

/// Between two lines about the same stage.
const LINE_INTERVAL: Duration = Duration::from_secs(15);

pub(crate) struct Display {
    terminal: Option<MultiProgress>,
    tasks: Vec<Shown>,
}

#[derive(Default)]
struct Shown {
    bar: Option<ProgressBar>,
    stage: String,
    has_eta: bool,
    finished: String,
    at: Option<Instant>,
}

impl Display {
    pub(crate) fn new() -> Self {
        let terminal = (!ProgressDrawTarget::stderr().is_hidden()).then(MultiProgress::new);
        Self { terminal, tasks: Vec::new() }
    }

    pub(crate) fn show(&mut self, status: &JobStatus) {
        self.tasks.resize_with(status.tasks.len(), Shown::default);
        for (shown, task) in self.tasks.iter_mut().zip(&status.tasks) {
            let mut progress = task.progress();
            let host = if status.local { String::new() } else { format!("{}: ", task.host) };
            progress.stage.insert_str(0, &host);
            if !progress.finished.is_empty() && progress.finished != shown.finished {
                shown.finished = progress.finished.clone();
                let announce = || say(&format!("{host}{}", progress.finished));
                self.terminal.as_ref().map_or_else(announce, |terminal| terminal.suspend(announce));
            }
            match &self.terminal {
                Some(terminal) => shown.draw(terminal, &progress),
                None => shown.print(&progress),
            }
        }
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
    fn draw(&mut self, terminal: &MultiProgress, progress: &Progress) {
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

    fn print(&mut self, progress: &Progress) {
        let has_eta = progress.eta_seconds.is_some();
        let is_due = progress.total > 0 && self.at.is_none_or(|at| at.elapsed() >= LINE_INTERVAL);
        if is_due || (&self.stage, self.has_eta) != (&progress.stage, has_eta) {
            say(format!("{} {}", progress.stage, progress.numbers()).trim_end());
            (self.stage, self.has_eta, self.at) =
                (progress.stage.clone(), has_eta, Some(Instant::now()));
        }
    }
}
