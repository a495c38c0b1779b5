//! pgduel's own questions to a server, on either kind of connection.

use anyhow::Result;
use serde::de::DeserializeOwned;

pub(crate) trait Queries {
    /// The first value of the first row; empty if that is NULL or missing.
    fn value(&mut self, sql: &str) -> Result<String>;

    fn rows<Row: DeserializeOwned>(&mut self, query: &str) -> Result<Vec<Row>> {
        let json =
            self.value(&format!("SELECT coalesce(pg_catalog.json_agg(q), '[]') FROM ({query}) q"))?;
        Ok(serde_json::from_str(&json)?)
    }
}
