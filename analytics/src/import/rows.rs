//! What CSV and JSON Lines have in common: rows of values as they were written, under names.

use super::delimited::Delimited;
use super::json_lines::JsonLines;
use super::source::Source;
use super::{FileFormat, Options, refuse};
use crate::LakeResult;

pub(super) const MAX_COLUMNS: usize = 1000;

pub(super) trait Rows: Send {
    fn read(&mut self) -> LakeResult<Option<Row>>;

    /// In JSON, a later row may add to them.
    fn names(&self) -> &[String];

    /// Whether `1.234` has a fraction beyond doubt.
    fn has_decimal_points(&self) -> bool;

    /// What has been left out so far.
    fn notes(&self) -> Vec<String>;
}

pub(super) struct Row {
    pub line: u64,
    /// In the order of the names. `None` is null, and so is any past the end.
    pub cells: Vec<Option<Cell>>,
}

pub(super) struct Cell {
    pub text: String,
    /// A string of JSON, which is no number even if it spells one.
    pub is_string: bool,
}

pub(super) fn open<'a>(source: &Source, options: &'a Options) -> LakeResult<Box<dyn Rows + 'a>> {
    Ok(match source.format {
        FileFormat::Jsonl => Box::new(JsonLines::new(source, options)?),
        _ => Box::new(Delimited::new(source, options)?),
    })
}

/// A name that SQL takes without quotes: `User ID` becomes `user_id`, and `2024` becomes `_2024`.
pub(super) fn column_name(written: &str) -> String {
    let lower = written.trim().to_lowercase();
    // That takes in accents, and the marks without which a Hindi or Thai word is another word.
    let words = lower.split(|c: char| !c.is_alphanumeric() && !unicode_ident::is_xid_continue(c));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

/// One that is left with no name is called after its place.
pub(super) fn column_names<'a>(written: impl IntoIterator<Item = &'a str>) -> LakeResult<Vec<String>> {
    let mut names = Vec::new();
    for (index, written) in written.into_iter().enumerate() {
        let name = Some(column_name(written)).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| format!("column_{}", index + 1));
        if let Some(first) = names.iter().position(|earlier| *earlier == name) {
            return refuse(format!(
                "columns {} and {} would both be called `{name}`: name them all with `--columns`",
                first + 1,
                index + 1
            ));
        }
        if index == MAX_COLUMNS {
            return refuse(format!("it has more than {MAX_COLUMNS} columns"));
        }
        names.push(name);
    }
    Ok(names)
}
