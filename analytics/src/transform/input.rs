//! A topic as the table that a flow's query reads: its records' fields, their time of arrival and their place.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Date32Array, Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::LineDelimitedWriter;
use jiff::Timestamp;
use spillway_domain::stores::log::{Record, Topic};
use spillway_schemas::{DecodeError, decode_batch};

use super::{INCARNATION, OFFSET, PARTITION, Reject};
use crate::LakeResult;
use crate::delta::{DATE, fit, storable, utc_timestamp};

/// No query sees these fields of a paste, so none can put them in the lake.
const WITHHELD: [&str; 4] = ["body", "title", "checksum", "long_key"];
/// These serve deduplication alone.
const INTERNAL: [&str; 3] = ["delivery", "batch_id", "batch_index"];

pub(crate) struct TopicInput {
    pub topic: Topic,
    /// The columns that come from the records' payloads.
    payload_schema: SchemaRef,
    pub schema: SchemaRef,
}

pub(crate) struct DecodedRecords<'a> {
    pub rows: RecordBatch,
    /// The record behind each row.
    pub sources: Vec<&'a Record>,
    pub unusable: Vec<(&'a Record, DecodeError)>,
}

impl TopicInput {
    pub fn new(topic: Topic) -> LakeResult<Self> {
        let decoded = topic.schemas().arrow_schema();
        let is_hidden = |name: &str| WITHHELD.contains(&name) || INTERNAL.contains(&name);
        let shown = decoded.fields().iter().filter(|field| !is_hidden(field.name()));
        let mut fields = shown.map(|field| storable(field)).collect::<LakeResult<Vec<_>>>()?;
        let payload_schema = Arc::new(Schema::new(fields.clone()));
        fields.extend([
            Field::new("received_at", utc_timestamp(), true),
            Field::new(DATE, DataType::Date32, true),
            Field::new(INCARNATION, DataType::Utf8, true),
            Field::new(PARTITION, DataType::Int32, true),
            Field::new(OFFSET, DataType::Int64, true),
        ]);
        Ok(Self { topic, payload_schema, schema: Arc::new(Schema::new(fields)) })
    }

    pub fn read<'a>(&self, incarnation: &str, records: &'a [Record]) -> LakeResult<DecodedRecords<'a>> {
        let payloads: Vec<&[u8]> = records.iter().map(|record| record.payload.as_ref()).collect();
        let decoded = decode_batch(self.topic.schemas(), &payloads);
        let is_usable = |index: usize| decoded.unusable.binary_search_by_key(&index, |(index, _)| *index).is_err();
        let sources: Vec<&Record> = (0..records.len()).filter(|&index| is_usable(index)).map(|i| &records[i]).collect();

        let arrivals = sources.iter().map(|record| record.appended_at.as_microsecond());
        let mut columns = fit(&decoded.rows, &self.payload_schema)?.columns().to_vec();
        columns.extend::<[ArrayRef; 5]>([
            Arc::new(TimestampMicrosecondArray::from_iter_values(arrivals).with_timezone("UTC")),
            Arc::new(Date32Array::from_iter_values(sources.iter().map(|record| epoch_day(record.appended_at)))),
            Arc::new(StringArray::new_repeated(incarnation, sources.len())),
            Arc::new(Int32Array::from_iter_values(sources.iter().map(|record| record.position.partition))),
            Arc::new(Int64Array::from_iter_values(sources.iter().map(|record| record.position.offset))),
        ]);
        Ok(DecodedRecords {
            rows: RecordBatch::try_new(self.schema.clone(), columns)?,
            sources,
            unusable: decoded.unusable.into_iter().map(|(index, cause)| (&records[index], cause)).collect(),
        })
    }

    /// The reject of a record that was read as `row`. Its payload is its fields, as a JSON object.
    pub fn reject(&self, record: &Record, row: &RecordBatch, cause: &str) -> LakeResult<Reject> {
        let mut writer = LineDelimitedWriter::new(Vec::new());
        writer.write(&fit(row, &self.payload_schema)?)?;
        let json = writer.into_inner();
        let producer = row.column_by_name("producer").and_then(|it| it.as_string::<i32>().iter().next()?);
        Ok(Reject::failed(self.topic, record, cause, &String::from_utf8_lossy(json.trim_ascii_end()), producer))
    }
}

/// Days since 1970, in UTC.
pub(crate) fn epoch_day(time: Timestamp) -> i32 {
    time.as_second().div_euclid(24 * 60 * 60) as i32
}
