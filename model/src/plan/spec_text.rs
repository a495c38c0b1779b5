//! What a plan's two texts say: its spec as it was written, and as it was run.

use super::Plan;

/// Begins the comment that lists the options which a spec cannot hold.
pub(crate) const RUN_IT_WITH: &str = "# Run it with:";

impl Plan {
    /// One that repeats the job.
    pub fn into_spec(self) -> String {
        let is_split = self.points.iter().any(|point| !point.increments.is_empty());
        let options = [(is_split, " --each-patch"), (self.profiles, " --profile")];
        let options = String::from_iter(options.iter().filter(|it| it.0).map(|it| it.1));
        let spec = self.spec_as_run.unwrap_or(self.spec);
        match spec.strip_prefix(RUN_IT_WITH) {
            Some(rest) => format!("{RUN_IT_WITH}{options}{rest}"),
            None if options.is_empty() => spec,
            None => format!("{RUN_IT_WITH}{options}\n{spec}"),
        }
    }

    /// The names of the settings that the command line has given to all arms.
    pub fn typed_settings(&self) -> Vec<String> {
        let settings = |spec: &str| {
            spec.parse::<toml::Table>().ok()?.remove("settings")?.try_into::<toml::Table>().ok()
        };
        let Some(as_run) = self.spec_as_run.as_deref().and_then(settings) else {
            return Vec::new();
        };
        let written = settings(&self.spec).unwrap_or_default();
        let typed = as_run.into_iter().filter(|(name, value)| written.get(name) != Some(value));
        typed.map(|(name, _)| name.to_lowercase()).collect()
    }
}
