//! What every format gives: named columns, a chunk of rows at a time.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Schema};

use super::cells::{Cell, TypedBy};
use super::options::{Options, column_types};
use super::refusal::refuse;
use crate::LakeResult;

pub(super) const MAX_COLUMNS: usize = 1000;
pub(super) const CHUNK_ROWS: usize = 4096;
pub(super) const CHUNK_BYTES: usize = 8 * 1024 * 1024;

/// Gives the next chunk, which has no rows at the file's end.
pub(super) type ChunkReader<'a> = Box<dyn FnMut(&mut Layout) -> LakeResult<Chunk> + Send + 'a>;
/// Each row's line, and each column's values.
pub(super) type Chunk = (Vec<u64>, Vec<Values>);
/// A row's line, and its cells in the order of the columns. Any past the end are null.
pub(super) type Row = (u64, Vec<Option<Cell>>);

pub(super) enum Values {
    Cells(Vec<Option<Cell>>),
    /// Values whose type the lake stores without conversion.
    Kept(ArrayRef),
}

/// What a reader has found so far. In JSON, any row may add a column.
pub(super) struct Layout<'a> {
    pub options: &'a Options,
    /// The columns of a table that the rows are to join.
    pub stored: Option<&'a Schema>,
    pub columns: Vec<Column>,
    /// Whether `1.234` has a fraction, unless another value shows otherwise.
    pub has_decimal_points: bool,
    pub notes: Vec<String>,
}

pub(super) struct Column {
    pub name: String,
    /// The column gets the first of these types that holds all of its cells.
    pub types: Vec<DataType>,
    pub typed_by: TypedBy,
}

impl Layout<'_> {
    pub fn add(&mut self, written: &str) -> LakeResult<&mut Column> {
        let place = self.columns.len() + 1;
        let name = column_name(self.options.columns.get(place - 1).map_or(written, String::as_str));
        let name = if name.is_empty() { format!("column_{place}") } else { name };
        let given = self.options.types.iter().rfind(|(column, _)| column_name(column) == name);
        let (types, typed_by) = match (given, self.stored.and_then(|stored| stored.field_with_name(&name).ok())) {
            _ if place > MAX_COLUMNS => return refuse(format!("it has more than {MAX_COLUMNS} columns")),
            _ if self.columns.iter().any(|earlier| earlier.name == name) => {
                return refuse(format!("two columns would be called `{name}`: name them all with `--columns`"));
            }
            (Some((_, given)), _) => (vec![given.clone()], TypedBy::Flag),
            (None, Some(stored)) => (vec![stored.data_type().clone()], TypedBy::Table),
            (None, None) => (column_types().map(|(_, any)| any).into(), TypedBy::Values),
        };
        Ok(self.columns.push_mut(Column { name, types, typed_by }))
    }
}

pub(super) fn by_rows<'a>(mut next: impl FnMut(&mut Layout) -> LakeResult<Option<Row>> + Send + 'a) -> ChunkReader<'a> {
    Box::new(move |layout| {
        let (mut lines, mut rows, mut bytes) = (Vec::new(), Vec::new(), 0);
        while rows.len() < CHUNK_ROWS && bytes + rows.len() * layout.columns.len() * size_of::<Cell>() < CHUNK_BYTES {
            let Some((line, cells)) = next(layout)? else { break };
            bytes += cells.iter().flatten().map(|cell| cell.text.len()).sum::<usize>();
            lines.push(line);
            rows.push(cells.into_iter());
        }
        let column = |_| Values::Cells(rows.iter_mut().map(|row| row.next().flatten()).collect());
        Ok((lines, layout.columns.iter().map(column).collect()))
    })
}

/// A name that SQL takes without quotes: `User ID` becomes `user_id`, and `2024` becomes `_2024`.
pub(crate) fn column_name(written: &str) -> String {
    let lower = written.trim().to_lowercase();
    // `is_xid_continue` keeps accents, and the combining marks that Hindi and Thai words need.
    let words = lower.split(|c: char| !c.is_alphanumeric() && !unicode_ident::is_xid_continue(c));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_becomes_one_that_sql_takes_without_quotes() {
        let names = [" User ID ", "2024", "Price (€)", "ชื่อ", "?"].map(column_name);
        assert_eq!(names, ["user_id", "_2024", "price", "ชื่อ", ""]);
    }
}
