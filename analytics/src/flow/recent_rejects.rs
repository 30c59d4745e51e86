//! The newest rows of `rejected`, for an operator who watches the pipeline.

use arrow::array::AsArray;
use arrow::datatypes::{Int32Type, Int64Type};
use futures::TryStreamExt;
use spillway_domain::services::pipeline::Rejected;

use crate::{Lake, LakeResult};

impl Lake {
    /// From today and yesterday. Rows carry no time, so within a day the later offset counts as the newer.
    pub async fn recent_rejects(&self, most: usize) -> LakeResult<Vec<Rejected>> {
        let sql = format!(
            "SELECT arrow_cast(flow, 'Utf8') AS flow, arrow_cast(cause, 'Utf8') AS cause, log_partition, log_offset \
             FROM rejected WHERE date >= current_date - INTERVAL '1 day' \
             ORDER BY date DESC, log_offset DESC LIMIT {most}"
        );
        let mut rejects = Vec::new();
        let mut results = self.query(&sql).await?;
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
}
