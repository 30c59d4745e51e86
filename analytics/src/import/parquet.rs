//! Parquet. A column that the lake stores as it is stays in Arrow; any other goes by way of its text, as CSV does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder as Builder};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::SchemaDescriptor;

use super::cells::TypedBy;
use super::chunks::{CHUNK_BYTES, CHUNK_ROWS, Chunk, ChunkReader, Layout, Values};
use super::options::DECIMAL_DIGITS;
use super::parquet_text::{RawType, cells, with_raw_leaves};
use super::refusal::unreadable;
use super::source::Source;
use crate::LakeResult;
use crate::delta::{storable_type, utc_timestamp};

pub(super) fn open(source: &Source, layout: &mut Layout) -> LakeResult<ChunkReader<'static>> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&source.reader()?).map_err(unreadable)?;
    let written = footer.file_metadata().schema_descr();
    let mut leaves = vec![Vec::new(); written.root_schema().get_fields().len()];
    for (index, leaf) in written.columns().iter().enumerate() {
        leaves[written.get_column_root_idx(index)].push(RawType::of(leaf.self_type()));
    }
    let raw = SchemaDescriptor::new(with_raw_leaves(&written.root_schema_ptr(), 0).map_err(unreadable)?);
    let as_raw = ArrowReaderOptions::new().with_parquet_schema(Arc::new(raw));
    // Arrow panics at a type that only another implementation has, such as Polars' Int128.
    let file = catch_unwind(AssertUnwindSafe(|| source.reader().map(|it| Builder::try_new_with_options(it, as_raw))));
    let file =
        file.map_err(|_| unreadable("a column has a type that is not Arrow's: cast it"))??.map_err(unreadable)?;
    let mut are_kept = Vec::new();
    for (field, leaves) in file.schema().fields().iter().zip(&leaves) {
        let (column, is_plain) = (layout.add(field.name())?, leaves.iter().all(Option::is_none));
        let own = storable_type(field.data_type()).filter(|_| is_plain && is_exact(field.data_type()));
        column.types = match (field.data_type(), &leaves[..]) {
            _ if column.typed_by != TypedBy::Values => column.types.clone(),
            _ if own.is_some() => own.iter().cloned().collect(),
            (UInt64, _) => vec![Int64, Decimal128(DECIMAL_DIGITS, 0)],
            (Decimal256(..), _) => vec![Decimal128(DECIMAL_DIGITS, 0)],
            (Timestamp(..), _) | (FixedSizeBinary(_), [Some(RawType::Int96)]) => vec![utc_timestamp()],
            _ => vec![Utf8],
        };
        are_kept.push(own.as_slice() == column.types);
    }
    let row_bytes = footer.row_groups().iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    let rows = (CHUNK_BYTES / row_bytes.unwrap_or(0).max(1) as usize).clamp(1, CHUNK_ROWS);
    let (mut batches, mut numbers) = (file.with_batch_size(rows).build().map_err(unreadable)?, 1..);
    Ok(Box::new(move |layout| {
        let Some(batch) = batches.next().transpose().map_err(unreadable)? else { return Ok(Chunk::default()) };
        let columns = batch.columns().iter().enumerate().map(|(index, array)| match are_kept[index] {
            true => Ok(Values::Kept(array.clone())),
            false => (cells(array, &leaves[index]).map(Values::Cells))
                .map_err(|error| unreadable(format!("in `{}`: {error}", layout.columns[index].name))),
        });
        Ok((numbers.by_ref().take(batch.num_rows()).collect(), columns.collect::<LakeResult<_>>()?))
    }))
}

/// Whether a cast to the lake's type keeps every value. A time without a zone needs `--time-zone`, or a note.
fn is_exact(data_type: &DataType) -> bool {
    match data_type {
        Dictionary(_, values) => is_exact(values),
        List(item) | LargeList(item) => is_exact(item.data_type()),
        other => !matches!(other, UInt64 | Timestamp(TimeUnit::Nanosecond, _) | Timestamp(_, None)),
    }
}
