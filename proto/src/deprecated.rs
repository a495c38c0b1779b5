//! Released names that have been replaced.

#[deprecated = "it is now `is_transient`"]
pub use crate::is_transient as is_passing;
