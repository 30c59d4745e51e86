//! Decodes many records straight to Arrow, setting aside the ones that cannot be used.

use std::ops::Range;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{concat_batches, max, min};
use arrow::datatypes::{SchemaRef, TimestampMicrosecondType};
use arrow_avro::reader::{Decoder, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, SchemaStore};

use crate::versions::Version;
use crate::{DecodeError, READABLE_MICROS, VersionedSchema};

pub struct Decoded {
    /// One row for each usable record, in order, with the columns of the newest version.
    pub rows: RecordBatch,
    /// The records that could not be decoded, by their index in the input, in order.
    pub unusable: Vec<(usize, DecodeError)>,
}

/// Decodes records of any of the schema's versions.
pub fn decode_batch(schema: &VersionedSchema, records: &[&[u8]]) -> Decoded {
    let mut decoder = BatchDecoder { schema, records, batches: Vec::new(), unusable: Vec::new() };
    let schema_of = |record: &[u8]| schema.open(record).ok().map(|(version, _)| version.fingerprint);
    let mut start = 0;
    for run in records.chunk_by(|a, b| schema_of(a) == schema_of(b)) {
        let range = start..start + run.len();
        start = range.end;
        match schema.open(run[0]) {
            Ok((version, _)) => decoder.decode(version, range),
            Err(_) => {
                decoder.unusable.extend(range.filter_map(|index| Some((index, schema.open(records[index]).err()?))))
            }
        }
    }
    let rows = match decoder.batches.as_slice() {
        [only] => only.clone(),
        batches => concat_batches(&schema.arrow_schema(), batches).expect("every version is read as the newest"),
    };
    Decoded { rows, unusable: decoder.unusable }
}

impl VersionedSchema {
    /// The columns that [`decode_batch`] gives.
    pub fn arrow_schema(&self) -> SchemaRef {
        self.decoder(self.newest(), 1).schema()
    }

    fn decoder(&self, written_as: &Version, records: usize) -> Decoder {
        let mut store = SchemaStore::new();
        store
            .set(Fingerprint::Rabin(written_as.fingerprint), AvroSchema::new(written_as.text.clone()))
            .expect("an empty store");
        let mut builder = ReaderBuilder::new().with_writer_schema_store(store).with_batch_size(records);
        if written_as.fingerprint != self.newest().fingerprint {
            builder = builder.with_reader_schema(AvroSchema::new(self.newest().text.clone()));
        }
        builder.build_decoder().expect("a newer version reads every older one")
    }
}

struct BatchDecoder<'a> {
    schema: &'a VersionedSchema,
    records: &'a [&'a [u8]],
    batches: Vec<RecordBatch>,
    unusable: Vec<(usize, DecodeError)>,
}

impl BatchDecoder<'_> {
    /// One bad record spoils a decoder, and some faults show only at flush, so this bisects a range that fails.
    fn decode(&mut self, version: &Version, range: Range<usize>) {
        match decode_all(self.schema.decoder(version, range.len()), &self.records[range.clone()]) {
            Ok(batch) => self.batches.push(batch),
            Err(cause) if range.len() == 1 => self.unusable.push((range.start, DecodeError::Malformed(cause))),
            Err(_) => {
                let middle = range.start + range.len() / 2;
                self.decode(version, range.start..middle);
                self.decode(version, middle..range.end);
            }
        }
    }
}

fn decode_all(mut decoder: Decoder, records: &[&[u8]]) -> Result<RecordBatch, String> {
    for record in records {
        let room = decoder.capacity();
        let consumed = decoder.decode(record).map_err(|error| error.to_string())?;
        if decoder.capacity() == room {
            return Err("it is cut short".into());
        }
        if consumed != record.len() || decoder.capacity() + 1 != room {
            return Err("it has bytes after its last field".into());
        }
    }
    let batch = decoder.flush().map_err(|error| error.to_string())?.ok_or("it is empty")?;
    for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
        if let Some(times) = column.as_primitive_opt::<TimestampMicrosecondType>()
            && [min(times), max(times)].iter().flatten().any(|time| !READABLE_MICROS.contains(time))
        {
            return Err(format!("`{}` is outside the years 1 to 9999; it is in microseconds", field.name()));
        }
    }
    Ok(batch)
}
