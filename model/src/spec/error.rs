use std::ops::Range;

pub(super) type Result<T, E = SpecError> = std::result::Result<T, E>;

/// A mistake in a spec or in the options that change it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SpecError {
    message: String,
    span: Option<Range<usize>>,
    /// The same text could be right at another point.
    pub(super) depends_on_values: bool,
}

impl SpecError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self::at(None, message)
    }

    pub(super) fn at(span: Option<Range<usize>>, message: impl Into<String>) -> Self {
        Self { message: message.into(), span, depends_on_values: false }
    }

    pub(super) fn of_values(self) -> Self {
        Self { depends_on_values: true, ..self }
    }

    /// For a mistake in a file that the spec names.
    pub(super) fn within(self, file: &str) -> Self {
        Self { message: format!("{file}: {}", self.message), ..self }
    }

    pub(super) fn with_hint(self, hint: &str) -> Self {
        Self { message: format!("{}. {hint}", self.message.trim_end_matches('.')), ..self }
    }

    /// Puts the file, the line and a pointer into the message.
    pub(super) fn located(self, label: &str, text: &str) -> Self {
        let Some(span) = self.span else { return self };
        let (before, after) = text.split_at(text.floor_char_boundary(span.start));
        let number = before.matches('\n').count() + 1;
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let rest = after.split('\n').next().unwrap_or_default();
        let column = lead.chars().count();
        let shown_lead: String = lead.chars().skip(column.saturating_sub(60)).collect();
        let shown_rest = crate::limits::clip(rest, 100);
        let indent = " ".repeat(shown_lead.chars().count());
        let marks = "^".repeat(span.len().min(shown_rest.chars().count()).max(1));
        let line = format!("{shown_lead}{shown_rest}").replace(char::is_control, " ");
        let (message, column) = (self.message, column + 1);
        Self::new(format!(
            "{label}:{number}:{column}: {message}\n{number:>5} | {line}\n      | {indent}{marks}"
        ))
    }
}
