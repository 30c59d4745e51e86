//! A topic as the table that a flow's query reads: its records' fields, their time of arrival and their place.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Date32Array, Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::LineDelimitedWriter;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::stores::log::{Record, Topic};
use spillway_schemas::{DecodeError, Decoded, VersionedSchema, decode_batch};

use super::{INCARNATION, OFFSET, PARTITION, Reject};
use crate::delta::{DATE, fit, storable, utc_timestamp};
use crate::source::Source;
use crate::{LakeError, LakeResult};

/// No query sees these fields of a paste, so none can put them in the lake.
const WITHHELD: [&str; 4] = ["body", "title", "checksum", "long_key"];
/// These serve deduplication alone.
const INTERNAL: [&str; 3] = ["delivery", "batch_id", "batch_index"];
/// Release `ac89db0` had none of these. In a query that it stored, they could clash with a lookup's columns.
const LATER_EVENT_COLUMNS: [&str; 3] = ["name", "anonymous_id", "context"];

/// What a flow's query reads.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input {
    Own(Topic),
    /// `events` without [`LATER_EVENT_COLUMNS`].
    EarlierEvents,
    Source(Box<Source>),
}

pub(crate) struct TopicInput {
    pub topic: Topic,
    /// What the query calls it.
    pub table: String,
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
        Self::without(topic, &[])
    }

    fn without(topic: Topic, hidden: &[&str]) -> LakeResult<Self> {
        let decoded = schemas_of(topic)?.arrow_schema();
        let is_hidden = |name: &str| [&WITHHELD, &INTERNAL[..], hidden].iter().any(|names| names.contains(&name));
        let shown = decoded.fields().iter().filter(|field| !is_hidden(field.name()));
        let fields = shown.map(|field| storable(field)).collect::<LakeResult<Vec<_>>>()?;
        Ok(Self::with_payload(topic, topic.name(), Arc::new(Schema::new(fields))))
    }

    pub fn of(input: &Input) -> LakeResult<Self> {
        match input {
            Input::Own(topic) => Self::new(*topic),
            Input::EarlierEvents => Self::without(Topic::Events, &LATER_EVENT_COLUMNS),
            Input::Source(source) => Ok(Self::with_payload(source.topic, source.name.as_str(), source.schema())),
        }
    }

    fn with_payload(topic: Topic, table: &str, payload_schema: SchemaRef) -> Self {
        let others = [
            Field::new("received_at", utc_timestamp(), true),
            Field::new(DATE, DataType::Date32, true),
            Field::new(INCARNATION, DataType::Utf8, true),
            Field::new(PARTITION, DataType::Int32, true),
            Field::new(OFFSET, DataType::Int64, true),
        ];
        let fields = [payload_schema.fields(), &others.map(Arc::new)[..]].concat();
        Self { topic, table: table.into(), payload_schema, schema: Arc::new(Schema::new(fields)) }
    }

    /// Reads the records of one of our own topics.
    pub fn read<'a>(&self, incarnation: &str, records: &'a [Record]) -> LakeResult<DecodedRecords<'a>> {
        let payloads: Vec<&[u8]> = records.iter().map(|record| record.payload.as_ref()).collect();
        self.with_places(incarnation, records, decode_batch(schemas_of(self.topic)?, &payloads))
    }

    /// Adds each decoded record's time of arrival and its place in the log.
    pub fn with_places<'a>(
        &self,
        incarnation: &str,
        records: &'a [Record],
        decoded: Decoded,
    ) -> LakeResult<DecodedRecords<'a>> {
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

fn schemas_of(topic: Topic) -> LakeResult<&'static VersionedSchema> {
    topic.schemas().ok_or_else(|| LakeError::invalid(format!("the flow reads `{topic}`, but its source is missing")))
}

/// Days since 1970, in UTC.
pub(crate) fn epoch_day(time: Timestamp) -> i32 {
    time.as_second().div_euclid(24 * 60 * 60) as i32
}
