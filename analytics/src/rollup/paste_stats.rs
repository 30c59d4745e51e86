//! The columns of `paste_stats`, and those of `events` that it is made from.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::prelude::{DataFrame, lit};
use datafusion::scalar::ScalarValue;

use crate::delta::{DATE, utc_timestamp};
use crate::lake::NewTable;
use crate::{Lake, LakeResult, TableName};

pub(crate) const EVENTS: &str = "events";
pub(crate) const PASTE_STATS: &str = "paste_stats";

pub(super) const PASTE_ID: &str = "paste_id";
pub(super) const PRODUCER: &str = "producer";
pub(super) const HOUR: &str = "hour";
pub(super) const COUNTS: [&str; 5] = ["reads", "impressions", "visitors", "likes", "shares"];
pub(super) const HOUR_MICROS: i64 = 60 * 60 * 1_000_000;

pub(crate) async fn create_paste_stats(lake: &Lake) -> LakeResult<()> {
    let mut fields = vec![Field::new(DATE, DataType::Date32, true)];
    fields.extend(counts_schema().fields().iter().map(|field| field.as_ref().clone()));
    let schema = Schema::new(fields);
    let new = NewTable { schema: &schema, partition_by: &[DATE], properties: Vec::new(), txns: Vec::new() };
    lake.load_or_create(&TableName::built_in(PASTE_STATS), new).await.map(drop)
}

/// The columns of `paste_stats` but `date`.
pub(super) fn counts_schema() -> SchemaRef {
    let mut fields = vec![Field::new(PASTE_ID, DataType::Int64, true), Field::new(HOUR, utc_timestamp(), true)];
    fields.extend(COUNTS.map(|name| Field::new(name, DataType::Int64, true)));
    Arc::new(Schema::new(fields))
}

/// `events` has no such column until `init` or its flow has run after an upgrade.
pub(super) fn with_producer(events: DataFrame) -> LakeResult<DataFrame> {
    if events.schema().has_column_with_unqualified_name(PRODUCER) {
        return Ok(events);
    }
    Ok(events.with_column(PRODUCER, lit(ScalarValue::Utf8(None)))?)
}
