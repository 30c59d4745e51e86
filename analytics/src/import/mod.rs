//! Outside files as tables. A file is read twice, a chunk at a time: `survey` settles each column's type from all of
//! its values, and `batches` converts them. What could be read in two ways is refused, naming the flag that settles it.

mod batches;
mod commit;
mod dates;
mod delimited;
mod header;
mod json;
mod numbers;
mod options;
mod parquet;
mod parquet_text;
mod reader;
mod records;
mod source;
mod survey;
mod text;
mod values;

use std::path::Path;

use deltalake::protocol::SaveMode;
use spillway_domain::services::sql::Column;

pub use self::options::{ColumnType, DateOrder, DecimalMark, FileFormat, Mode, Options, Totals, column_types};
use self::source::Source;
use crate::delta::of_table;
use crate::{Lake, LakeError, LakeResult, TableName, sql};

#[derive(Debug)]
pub struct Imported {
    pub rows: u64,
    pub columns: Vec<Column>,
    /// What was left out or taken for granted.
    pub notes: Vec<String>,
}

impl Lake {
    /// Lands all of the file in one commit, or none of it. The file is read on the calling thread, which now and then
    /// tells `progress` how far it is, from 0 to 1.
    pub async fn import(
        &self,
        file: &Path,
        name: &TableName,
        options: &Options,
        progress: &(dyn Fn(f64) + Sync),
    ) -> LakeResult<Imported> {
        let existing = self.import_target(name, options.mode).await?;
        let stored = existing.as_ref().filter(|_| options.mode == Mode::Append).map(of_table).transpose()?;
        let source = Source::open(file, options)?;
        let (schema, batches, notes) = batches::read(&source, options, stored.as_deref(), progress)?;
        let (files, rows) = self.write_import(name, stored.as_ref().unwrap_or(&schema), batches).await?;
        match (existing, &stored) {
            (Some(table), Some(stored)) => commit::change(table, SaveMode::Append, stored, &files).await?,
            (Some(table), None) => commit::change(table, SaveMode::Overwrite, &schema, &files).await?,
            (None, _) => self.create_imported(name, &schema, &files).await?,
        }
        Ok(Imported { rows, columns: sql::describe(&schema), notes })
    }
}

fn refuse<T>(cause: String) -> LakeResult<T> {
    Err(LakeError::invalid(cause))
}

fn unreadable(cause: impl std::fmt::Display) -> LakeError {
    LakeError::invalid(cause.to_string())
}

/// Enough of a value to recognise it in a message.
fn shown(value: &str) -> String {
    format!("{:?}", format!("{value:.48}"))
}
