//! Query results as text, Arrow or Parquet, written as they come.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow::json::ArrayWriter;
use arrow::json::writer::{self, EncoderFactory, EncoderOptions, NullableEncoder};
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, stream};
use parquet::arrow::ArrowWriter;
use spillway_domain::services::sql::{self, QueryError};

use super::result_columns::as_text;
use super::{Results, failure};
use crate::delta::parquet_properties;

/// A table's widths follow from its rows, so a long result is drawn as several tables of about this many.
const ROWS_A_TABLE: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Table,
    Csv,
    /// An array of objects.
    Json,
    /// Arrow's IPC streaming format.
    Arrow,
    Parquet,
}

impl From<sql::Format> for Format {
    fn from(format: sql::Format) -> Self {
        match format {
            sql::Format::Json => Self::Json,
            sql::Format::Csv => Self::Csv,
            sql::Format::Arrow => Self::Arrow,
            sql::Format::Parquet => Self::Parquet,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error("cannot write the results: {0}")]
    Write(#[from] io::Error),
}

/// Nothing is written until the first rows have come, so a query that fails early leaves `out` empty.
pub async fn write_results(
    mut results: Results,
    format: Format,
    mut out: impl Write + Send,
) -> Result<(), OutputError> {
    let mut encoder = Encoder::new(format, results.schema()).map_err(failure::of_results)?;
    while let Some(rows) = results.try_next().await.map_err(failure::of_query)? {
        out.write_all(&encoder.encode(&rows).map_err(failure::of_results)?)?;
    }
    out.write_all(&encoder.finish().map_err(failure::of_results)?)?;
    Ok(out.flush()?)
}

/// Results that a server sent as [`Format::Arrow`].
pub fn read_arrow(bytes: Vec<u8>) -> Result<Results, ArrowError> {
    let batches = StreamReader::try_new(io::Cursor::new(bytes), None)?;
    Ok(Box::pin(RecordBatchStreamAdapter::new(batches.schema(), stream::iter(batches).err_into())))
}

enum Encoder {
    /// The rows not drawn yet. At first there is an empty batch, so that a result of no rows has its header.
    Table(Vec<RecordBatch>),
    /// The header, until it is written.
    Csv(Vec<u8>),
    Json(ArrayWriter<Vec<u8>>),
    Arrow(Box<StreamWriter<Vec<u8>>>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

impl Encoder {
    fn new(format: Format, schema: SchemaRef) -> Result<Self, ArrowError> {
        Ok(match format {
            Format::Table => Self::Table(vec![all_as_text(&RecordBatch::new_empty(schema), without_controls)?]),
            Format::Csv => Self::Csv(csv(&RecordBatch::new_empty(schema), true)?),
            Format::Json => {
                let json = arrow::json::WriterBuilder::new().with_encoder_factory(Arc::new(NonFiniteAsText));
                Self::Json(json.with_explicit_nulls(true).build(Vec::new()))
            }
            Format::Arrow => Self::Arrow(StreamWriter::try_new(Vec::new(), &schema)?.into()),
            Format::Parquet => {
                Self::Parquet(ArrowWriter::try_new(Vec::new(), schema, Some(parquet_properties()))?.into())
            }
        })
    }

    /// Returns the bytes that are ready.
    fn encode(&mut self, rows: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
        let ready = match self {
            Self::Table(waiting) => {
                waiting.push(all_as_text(rows, without_controls)?);
                let is_full = waiting.iter().map(RecordBatch::num_rows).sum::<usize>() >= ROWS_A_TABLE;
                return if is_full { table(&std::mem::take(waiting)) } else { Ok(Vec::new()) };
            }
            Self::Csv(header) => return Ok([std::mem::take(header), csv(rows, false)?].concat()),
            Self::Json(json) => json.write(rows).map(|()| json.get_mut())?,
            Self::Arrow(stream) => stream.write(rows).map(|()| stream.get_mut())?,
            Self::Parquet(file) => file.write(rows).map(|()| file.inner_mut())?,
        };
        Ok(std::mem::take(ready))
    }

    fn finish(self) -> Result<Vec<u8>, ArrowError> {
        match self {
            Self::Table(waiting) if waiting.is_empty() => Ok(Vec::new()),
            Self::Table(waiting) => table(&waiting),
            Self::Csv(header) => Ok(header),
            Self::Json(mut json) => json.finish().map(|()| [json.into_inner(), b"\n".into()].concat()),
            Self::Arrow(stream) => stream.into_inner(),
            Self::Parquet(file) => Ok(file.into_inner()?),
        }
    }
}

fn table(rows: &[RecordBatch]) -> Result<Vec<u8>, ArrowError> {
    let drawn = pretty_format_batches_with_options(rows, &FormatOptions::default().with_null("NULL"))?;
    Ok(format!("{drawn}\n").into_bytes())
}

fn csv(rows: &RecordBatch, with_header: bool) -> Result<Vec<u8>, ArrowError> {
    let mut writer = arrow::csv::WriterBuilder::new().with_header(with_header).build(Vec::new());
    writer.write(&all_as_text(rows, without_formula)?)?;
    Ok(writer.into_inner())
}

/// Names and all values but numbers go through `disarm`.
fn all_as_text(rows: &RecordBatch, disarm: fn(String) -> String) -> Result<RecordBatch, ArrowError> {
    let names = rows.schema_ref().fields().iter().map(|field| disarm(field.name().clone()));
    let fields: Vec<_> = names.map(|name| Field::new(name, DataType::Utf8, true)).collect();
    let columns = rows.columns().iter().map(|column| {
        let present = if column.data_type().is_numeric() { std::convert::identity } else { disarm };
        as_text(column, present).map(|text| Arc::new(text) as ArrayRef)
    });
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns.collect::<Result<_, _>>()?)
}

/// A spreadsheet shows a cell that starts with `'` as it is.
fn without_formula(text: String) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula && !is_number { format!("'{text}") } else { text }
}

/// Users' text must not steer the terminal.
fn without_controls(text: String) -> String {
    let is_unsafe = |c: char| c.is_control() && c != '\n';
    if !text.contains(is_unsafe) {
        return text;
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Writes non-finite floats as PostgreSQL does: `"Infinity"`, `"-Infinity"`, `"NaN"`. JSON has none; Arrow writes null.
#[derive(Debug)]
struct NonFiniteAsText;

impl EncoderFactory for NonFiniteAsText {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn writer::Encoder> = match array.data_type() {
            DataType::Float32 => Box::new(Floats(array.as_primitive::<Float32Type>().values())),
            DataType::Float64 => Box::new(Floats(array.as_primitive::<Float64Type>().values())),
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

struct Floats<'a, T>(&'a [T]);

impl<T: Copy + Into<f64> + std::fmt::Debug> writer::Encoder for Floats<'_, T> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.0[row].into() {
            f64::INFINITY => out.extend(br#""Infinity""#),
            f64::NEG_INFINITY => out.extend(br#""-Infinity""#),
            value if value.is_nan() => out.extend(br#""NaN""#),
            _ => out.extend(format!("{:?}", self.0[row]).bytes()),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, StringArray};
    use proptest::prelude::*;

    use super::*;

    fn written(format: Format, values: impl Array + 'static) -> String {
        let rows = RecordBatch::try_from_iter([("v", Arc::new(values) as ArrayRef)]).unwrap();
        let mut encoder = Encoder::new(format, rows.schema()).unwrap();
        String::from_utf8([encoder.encode(&rows).unwrap(), encoder.finish().unwrap()].concat()).unwrap()
    }

    #[test]
    fn csv_disarms_a_formula_but_not_a_negative_number() {
        let values = StringArray::from(vec!["=1+1", " @a", "-1.5", "-inf"]);
        assert_eq!(written(Format::Csv, values), "v\n'=1+1\n' @a\n-1.5\n'-inf\n");
    }

    #[test]
    fn json_keeps_nulls_and_writes_what_is_not_finite_as_text() {
        let values = Float64Array::from(vec![Some(1.5), None, Some(f64::NAN), Some(f64::NEG_INFINITY)]);
        assert_eq!(written(Format::Json, values).trim_end(), r#"[{"v":1.5},{"v":null},{"v":"NaN"},{"v":"-Infinity"}]"#);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn a_table_never_steers_the_terminal(text in "(?s).{0,20}") {
            let table = written(Format::Table, StringArray::from(vec![text]));
            prop_assert!(!table.contains(|it: char| it.is_control() && it != '\n'));
        }
    }
}
