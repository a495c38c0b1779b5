//! Brings the user's tables and B-trees into shared buffers, with SQL that every version has.

use crate::postgres::{Queries, Server, untouched};
use anyhow::Result;
use postgres_protocol::escape::escape_literal;

/// A sequential scan of a large table would keep to a small ring of buffers, so each page is fetched
/// by its address. The smallest relations come first, for as long as there is room.
const SCANS_SQL: &str = "
    WITH sized AS (
        SELECT oid, relkind, pg_relation_size(oid) / current_setting('block_size')::int AS pages FROM pg_class
        WHERE oid >= 16384 AND relkind IN ('r', 'm', 't', 'i') AND relpersistence <> 't' AND relispopulated LIMIT 10000
    ), placed AS (SELECT *, sum(pages) OVER (ORDER BY pages, oid) AS total FROM sized WHERE pages > 0)
    SELECT string_agg(CASE
        WHEN relkind <> 'i' THEN format(
            'SELECT count(*) FROM ONLY %s WHERE ctid = ANY (ARRAY(SELECT (''('' || n || '',1)'')::tid FROM generate_series(0, %s) n))',
            placed.oid::regclass, pages - 1)
        WHEN attname IS NOT NULL AND indpred IS NULL THEN format({by_index}, indrelid::regclass, attname)
        END, chr(1))
    FROM placed
    LEFT JOIN pg_index ON indexrelid = placed.oid AND indrelid IN (SELECT oid FROM placed WHERE total < {room})
        AND indexrelid IN (SELECT c.oid FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE amname = 'btree')
    LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE total < {room}";
const ROOM_SQL: &str =
    "SELECT setting::bigint * 9 / 10 FROM pg_settings WHERE name = 'shared_buffers'";

/// On a connection of its own, so that the steps' backends stay as they were.
pub(super) fn load(server: &mut Server) -> Result<()> {
    let mut connection = server.connect_plainly(None)?;
    connection.execute(
        "SET max_parallel_workers_per_gather = 0; SET enable_tidscan = on; SET enable_bitmapscan = on",
    )?;
    let room = connection.value(ROOM_SQL)?;
    let by_index = escape_literal(&untouched("", "%s", "r.%I IS NOT NULL AND r.tableoid = 0"));
    let scans =
        connection.value(&SCANS_SQL.replace("{room}", &room).replace("{by_index}", &by_index))?;
    // The cost of a path that is off would otherwise bring in the JIT compiler.
    connection.execute(
        "SET enable_seqscan = off; SET enable_indexscan = off; SET enable_indexonlyscan = off; \
         SELECT set_config(name, 'off', false) FROM pg_settings WHERE name = 'jit'",
    )?;
    scans.split_terminator('\u{1}').try_for_each(|scan| connection.execute(scan))?;
    connection.close()
}
