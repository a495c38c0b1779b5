//! What can go wrong on either kind of connection.

use pgduel_model::limits;

#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct SqlError {
    code: String,
    text: String,
}

impl SqlError {
    pub(crate) const TIMEOUT: &str = "57014";

    pub(super) fn new([code, severity, message, detail, hint]: [&str; 5]) -> Self {
        let lines = [(severity, message), ("DETAIL", detail), ("HINT", hint)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty());
        let lines: Vec<_> =
            lines.map(|(label, text)| format!("{label}: {}", limits::clip(text, 1000))).collect();
        Self { code: code.into(), text: lines.join("\n") }
    }

    pub(crate) fn code_of(error: &anyhow::Error) -> Option<&str> {
        error.downcast_ref::<Self>().map(|error| &*error.code)
    }

    /// Whether the server has turned a statement down, and goes on.
    pub(crate) fn is_refusal(error: &anyhow::Error) -> bool {
        error.is::<Self>() && !error.is::<Lost>()
    }

    /// Whether a server turned a statement down, for a cause that no signal can have had.
    pub(crate) fn is_rejection(error: &anyhow::Error) -> bool {
        // Data, integrity, and syntax or access.
        Self::code_of(error)
            .is_some_and(|code| ["22", "23", "42"].iter().any(|class| code.starts_with(class)))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the server crashed or closed the connection")]
pub(crate) struct Lost;

#[derive(Debug, thiserror::Error)]
#[error("timed out. If it needs longer, raise `timeout` under [sampling]")]
pub(crate) struct TimedOut;

pub(crate) fn check_deadline(deadline: Option<std::time::Instant>) -> anyhow::Result<()> {
    anyhow::ensure!(deadline.is_none_or(|deadline| std::time::Instant::now() < deadline), TimedOut);
    Ok(())
}
