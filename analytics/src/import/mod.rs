//! Outside files as tables. A file is read twice, a chunk at a time: `inference` finds each column's type from all of
//! its values, and `batches` converts them. An ambiguous file is refused, naming the flag that settles it.

mod batches;
mod cells;
mod chunks;
mod commit;
mod dates;
mod delimited;
mod header;
mod inference;
mod json;
mod numbers;
mod options;
mod parquet;
mod parquet_text;
mod records;
mod refusal;
mod source;
mod text_reader;

use std::path::Path;

use deltalake::protocol::SaveMode;
use spillway_domain::services::sql::Column;

pub(crate) use self::chunks::column_name;
pub use self::options::{ColumnType, DateOrder, DecimalMark, FileFormat, Mode, Options, Totals, column_types};
use self::source::Source;
use crate::delta::of_table;
use crate::{Lake, LakeResult, TableName, sql};

#[derive(Debug)]
pub struct Imported {
    pub rows: u64,
    pub columns: Vec<Column>,
    /// Notes for the user on what the import skipped or assumed.
    pub notes: Vec<String>,
}

/// Commits all of the file at once, or none of it. The file is read on the calling thread, which now and then tells
/// `progress` how far it is, from 0 to 1.
pub async fn import_file(
    lake: &Lake,
    file: &Path,
    name: &TableName,
    options: &Options,
    progress: &(dyn Fn(f64) + Sync),
) -> LakeResult<Imported> {
    let existing = commit::check_target(name, lake.load(name).await?, options.mode)?;
    let stored = existing.as_ref().filter(|_| options.mode == Mode::Append).map(of_table).transpose()?;
    let source = Source::open(file, options)?;
    let (schema, batches, notes) = batches::read(&source, options, stored.as_deref(), progress)?;
    let log = lake.storage_to_write().await?.delta_log(name.as_str());
    let (files, rows) = commit::write_files(&log, stored.as_ref().unwrap_or(&schema), batches).await?;
    match (existing, &stored) {
        (Some(table), Some(stored)) => commit::update(table, SaveMode::Append, stored, &files).await?,
        (Some(table), None) => commit::update(table, SaveMode::Overwrite, &schema, &files).await?,
        (None, _) => commit::create(log, name, lake.table_properties(Vec::new()), &schema, &files).await?,
    }
    Ok(Imported { rows, columns: sql::describe(&schema), notes })
}

#[cfg(test)]
mod tests;
