//! Keeps the demo's rows out of a lake that has real ones.

use anyhow::bail;
use futures::TryStreamExt;
use spillway_analytics::sql;
use spillway_stream_workers::Pipeline;

/// For each table, the rows that lack the demo's labels. A paste's expiry is a `delete` with no label.
const REAL_ROWS: [(&str, &str); 3] = [
    ("pastes", "coalesce(owner, '') !~ '^demo-[0-9a-f]{8}$'"),
    (
        "events",
        "kind <> 'delete' AND coalesce(agent, '') NOT LIKE 'spillway-demo%' \
         AND coalesce(user_id, '') NOT LIKE 'demo-user-%'",
    ),
    ("logs", "coalesce(service, '') NOT LIKE 'demo-%' OR coalesce(fields, '') NOT LIKE '%\"synthetic\"%'"),
];

/// Real records may still be in the log, so a lake that has none is filled and asked again.
pub async fn check_none(pipeline: &Pipeline) -> anyhow::Result<()> {
    check_none_stored(pipeline).await?;
    let left_behind = pipeline.maintain().await?;
    let is_checked = |line: &&String| REAL_ROWS.iter().any(|(table, _)| line.starts_with(&format!("`{table}`")));
    if let Some(line) = left_behind.iter().find(is_checked) {
        bail!("{line}, so real rows may be waiting for it: resume it, or add the demo's anyway with `--mix`");
    }
    check_none_stored(pipeline).await
}

async fn check_none_stored(pipeline: &Pipeline) -> anyhow::Result<()> {
    for (table, is_real) in REAL_ROWS {
        let found = sql::query(&pipeline.lake, &format!("SELECT 1 FROM {table} WHERE {is_real} LIMIT 1")).await?;
        if found.try_any(async |batch| batch.num_rows() > 0).await? {
            bail!(
                "`{table}` has real rows, and the demo's could not be taken out again: give the demo a lake of its own \
                 with `--data-dir demo-data`, or add to this one with `--mix`"
            );
        }
    }
    Ok(())
}
