//! `gc`.

use super::Context;
use crate::cli::GcOptions;
use crate::output::{Exit, Format, bad_input, print, print_json};
use anyhow::Result;
use pgduel_agent::Collection;
use pgduel_model::bytes;
use pgduel_report::Table;

pub(super) async fn gc(context: &Context, options: GcOptions) -> Result<Exit> {
    let GcOptions { keep, all, dry_run, run_as } = options;
    pgduel_agent::check_account(run_as.as_deref()).map_err(bad_input)?;
    let collection =
        Collection { dir: context.target.dir.clone(), run_as, keep_bytes: keep, all, dry_run };
    let caches = tokio::task::spawn_blocking(move || collection.collect()).await??;
    if context.format == Format::Json {
        return print_json(&serde_json::to_value(caches)?);
    }
    let mut table =
        Table::new(["<cache", "entries", "size", if dry_run { "would free" } else { "freed" }]);
    for cache in caches {
        table.row([
            cache.cache.into(),
            cache.entries.to_string(),
            bytes::show(cache.bytes),
            bytes::show(cache.freed_bytes),
        ]);
    }
    print(&table.render())
}
