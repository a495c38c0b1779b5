//! Where the steps' clients connect, and what their sessions start with.

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Login {
    pub database: String,
    /// These beat the settings of the role and of the database, which the server's own do not.
    pub settings: Vec<(String, String)>,
}

impl Default for Login {
    fn default() -> Self {
        Self { database: super::USER.into(), settings: Vec::new() }
    }
}

impl Login {
    /// As `PGOPTIONS` takes them.
    pub(super) fn options(&self) -> String {
        let escape =
            |c: char| (c.is_whitespace() || c == '\\').then_some('\\').into_iter().chain([c]);
        let option = |(name, value): &(String, String)| {
            format!("-c {name}={} ", value.chars().flat_map(escape).collect::<String>())
        };
        self.settings.iter().map(option).collect()
    }
}
