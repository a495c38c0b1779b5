//! pgduel's own questions to a server, on either kind of connection.

use anyhow::Result;
use pgduel_model::limits::clip;
use serde::de::DeserializeOwned;

pub(crate) trait Queries {
    /// The first value of the first row; empty if that is NULL or missing.
    fn value(&mut self, sql: &str) -> Result<String>;

    fn rows<Row: DeserializeOwned>(&mut self, query: &str) -> Result<Vec<Row>> {
        let json =
            self.value(&format!("SELECT coalesce(pg_catalog.json_agg(q), '[]') FROM ({query}) q"))?;
        Ok(serde_json::from_str(&json)?)
    }

    /// Of a query with one column.
    fn list(&mut self, query: &str) -> Result<Vec<String>> {
        Ok(serde_json::from_str(
            &self.value(&format!("SELECT pg_catalog.to_json(ARRAY({query}))"))?,
        )?)
    }
}

/// A query of a table, called `r`, that leaves its visibility map alone. From 19 on a scan fills that map
/// as VACUUM would, unless its query locks some row. TOAST tables take no such query.
pub(crate) fn untouched(columns: &str, table: &str, condition: &str) -> String {
    format!(
        "SELECT {columns} FROM ONLY {table} r, pg_catalog.pg_am locked \
         WHERE locked.amname = 'btree' AND {condition} FOR KEY SHARE OF locked"
    )
}

pub(crate) fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// A value, for a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", clip(text, 200))
}

/// A user's statement, for a message.
pub(crate) fn cited(sql: &str) -> String {
    format!("`{}`", clip(sql.trim(), 300))
}
