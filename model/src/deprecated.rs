//! Released names that have been replaced.

#[deprecated = "it is now `JobRecord`"]
pub type Dossier = crate::results::JobRecord;

impl crate::event::Warning {
    #[deprecated = "use `Concern::warning`, which adds the remedy"]
    pub fn new(code: &str, message: impl AsRef<str>) -> Self {
        Self { code: code.to_owned(), message: crate::limits::clip(message.as_ref(), 4000) }
    }
}
