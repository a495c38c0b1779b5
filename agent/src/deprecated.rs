//! Released names that have moved.

#[deprecated = "use the crate pgduel-source"]
pub use pgduel_source::{
    Cache, Commit, Patched, Pinner, SourceError, expand_home, history, read_text,
};

#[deprecated = "it is now `TaskCounts`"]
pub type Tally = crate::TaskCounts;
