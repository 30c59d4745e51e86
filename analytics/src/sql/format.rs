//! Query results as text or Parquet.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::json::writer::JsonArray;
use arrow::util::pretty::pretty_format_batches_with_schema;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;

use crate::table::parquet_properties;
use crate::{LakeError, LakeResult};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Table,
    Csv,
    /// An array of objects.
    Json,
    Parquet,
}

pub async fn write_results(
    mut results: SendableRecordBatchStream,
    format: Format,
    mut out: impl Write + Send,
) -> LakeResult<()> {
    let schema = results.schema();
    match format {
        Format::Table => {
            let batches: Vec<_> = results.try_collect().await?;
            writeln!(out, "{}", pretty_format_batches_with_schema(schema, &batches)?).map_err(unwritable)?;
        }
        Format::Csv => {
            let mut csv = arrow::csv::Writer::new(&mut out);
            csv.write(&RecordBatch::new_empty(schema))?;
            while let Some(batch) = results.try_next().await? {
                csv.write(&batch)?;
            }
        }
        Format::Json => {
            let mut json = arrow::json::WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(&mut out);
            while let Some(batch) = results.try_next().await? {
                json.write(&batch)?;
            }
            json.finish()?;
            writeln!(out).map_err(unwritable)?;
        }
        Format::Parquet => {
            let mut parquet = ArrowWriter::try_new(&mut out, schema, Some(parquet_properties())).map_err(unwritable)?;
            while let Some(batch) = results.try_next().await? {
                parquet.write(&batch).map_err(unwritable)?;
            }
            parquet.close().map_err(unwritable)?;
        }
    }
    out.flush().map_err(unwritable)
}

fn unwritable(error: impl std::error::Error) -> LakeError {
    LakeError::Invalid(format!("cannot write the results: {error}"))
}
