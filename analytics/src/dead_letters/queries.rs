//! The newest rows of `rejected`, and their counts, for an operator who watches the pipeline.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::datatypes::{Int32Type, Int64Type};
use futures::TryStreamExt;
use spillway_domain::services::pipeline::Rejected;

use crate::sql::query;
use crate::{Lake, LakeResult};

/// Reads today and yesterday. Rows carry no time, so within a day the later offset counts as the newer.
pub async fn recent_rejects(lake: &Lake, most: usize) -> LakeResult<Vec<Rejected>> {
    let sql = format!(
        "SELECT arrow_cast(flow, 'Utf8') AS flow, arrow_cast(cause, 'Utf8') AS cause, log_partition, log_offset \
         FROM rejected WHERE date >= current_date - INTERVAL '1 day' \
         ORDER BY date DESC, log_offset DESC LIMIT {most}"
    );
    let mut rejects = Vec::new();
    let mut results = query(lake, &sql).await?;
    while let Some(rows) = results.try_next().await? {
        rejects.extend((0..rows.num_rows()).map(|row| Rejected {
            flow: rows["flow"].as_string::<i32>().value(row).to_owned(),
            cause: rows["cause"].as_string::<i32>().value(row).to_owned(),
            partition: rows["log_partition"].as_primitive::<Int32Type>().value(row),
            offset: rows["log_offset"].as_primitive::<Int64Type>().value(row),
        }));
    }
    Ok(rejects)
}

/// How many rows each flow has in `rejected`.
pub async fn count_rejects(lake: &Lake) -> LakeResult<HashMap<String, i64>> {
    let sql = "SELECT arrow_cast(flow, 'Utf8') AS flow, count(*) AS rejects FROM rejected GROUP BY 1";
    let mut counts = HashMap::new();
    let mut results = query(lake, sql).await?;
    while let Some(rows) = results.try_next().await? {
        let flows = rows["flow"].as_string::<i32>().iter().map(|flow| flow.unwrap_or_default().to_owned());
        counts.extend(flows.zip(rows["rejects"].as_primitive::<Int64Type>().values().iter().copied()));
    }
    Ok(counts)
}
