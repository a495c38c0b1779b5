//! Released names that have been replaced.

#[deprecated = "it is now `JobRecord`"]
pub type Dossier = crate::results::JobRecord;
