//! Released constructors that took a log of their own.

use crate::{Cache, Pinner};
use std::{path::Path, sync::OnceLock};

struct Forward(fn(&str));

impl log::Log for Forward {
    fn enabled(&self, line: &log::Metadata) -> bool {
        line.target().starts_with("pgduel")
    }

    fn log(&self, line: &log::Record) {
        if self.enabled(line.metadata()) {
            self.0(&line.args().to_string());
        }
    }

    fn flush(&self) {}
}

/// Makes this the process's logger, unless it has one.
#[doc(hidden)]
pub fn forward_log(log: fn(&str)) {
    static FORWARD: OnceLock<Forward> = OnceLock::new();
    if log::set_logger(FORWARD.get_or_init(|| Forward(log))).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

impl<'a> Pinner<'a> {
    #[deprecated = "use `for_spec`, and the crate `log`"]
    pub fn new(
        cache: &'a Cache,
        spec_folder: &Path,
        is_for_this_host: bool,
        log: fn(&str),
    ) -> Self {
        forward_log(log);
        Self::for_spec(cache, spec_folder, is_for_this_host)
    }
}
