//! Outside files as tables. A file of text is read twice, a row at a time: `survey` settles each column's type from all
//! of its values, and `batches` converts them. Whatever could be read in two ways is refused, naming the flag that
//! settles it.

mod batches;
mod commit;
mod dates;
mod delimited;
mod header;
mod json_lines;
mod lines;
mod numbers;
mod options;
mod reading;
mod records;
mod rows;
mod source;
mod survey;

use std::path::Path;

use arrow::datatypes::SchemaRef;
use spillway_domain::lakeside::analyst::Column;

pub use self::options::{ColumnType, DateOrder, DecimalMark, FileFormat, Mode, Options, Totals};
use self::source::Source;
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
        let target = self.import_target(name, options.mode).await?;
        let source = Source::open(file, options.format)?;
        let contents = batches::read(&source, options, target.columns_to_keep()?, progress)?;
        let schema: SchemaRef = contents.schema;
        let rows = target.land(&schema, contents.batches).await?;
        Ok(Imported { rows, columns: sql::describe(&schema), notes: contents.notes })
    }
}

fn refuse<T>(cause: String) -> LakeResult<T> {
    Err(LakeError::Invalid(cause))
}

fn unreadable(cause: impl std::fmt::Display) -> LakeError {
    LakeError::Invalid(cause.to_string())
}

/// Enough of a value to recognise it in a message.
fn shown(value: &str) -> String {
    const SHOWN_CHARS: usize = 48;
    format!("{:?}", value.chars().take(SHOWN_CHARS).collect::<String>())
}
