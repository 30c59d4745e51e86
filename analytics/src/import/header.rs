//! Finds the row that names the columns, below whatever title a report has.

use std::collections::BTreeSet;

use super::reading::looks_like_data;
use super::records::Record;
use super::rows::column_names;
use super::{Options, refuse, shown};
use crate::LakeResult;

pub(super) struct Header {
    pub names: Vec<String>,
    /// The rows are below this line.
    pub line: u64,
    /// What the user should know of this choice.
    pub note: Option<String>,
}

/// `sample` is the file's first records.
pub(super) fn find(sample: &[Record], options: &Options) -> LakeResult<Header> {
    if sample.is_empty() {
        return refuse("it is empty".into());
    }
    let given = || column_names(options.columns.iter().map(String::as_str));
    if options.no_header {
        let names = if options.columns.is_empty() { column_names(vec![""; width(sample)])? } else { given()? };
        return Ok(Header { names, line: 0, note: None });
    }
    let index = if options.header_line.is_some() { 0 } else { search(sample)? };
    let header = &sample[index];
    let written = (0..width(&sample[index..])).map(|column| header.fields.get(column).map_or("", String::as_str));
    let names = match options.columns.is_empty() {
        true => column_names(written.take(header.fields.len()))?,
        false => given()?,
    };
    let note = options.header_line.is_none().then(|| note(sample, index)).flatten();
    Ok(Header { names, line: header.line, note })
}

fn note(sample: &[Record], index: usize) -> Option<String> {
    let line = sample[index].line;
    if index > 0 {
        return Some(format!("took line {line} as the header, and left out what is above it"));
    }
    // A title as wide as the table cannot be told from a header that has a blank row below it.
    let is_all_words = |record: &&Record| !record.filled().any(|(_, field)| looks_like_data(field));
    let next = sample.get(1).filter(|next| next.line > line + 1).filter(is_all_words)?.line;
    Some(format!("took line {line} as the header; if it is a title, give `--header-line {next}`"))
}

/// Up to the last column that holds anything.
fn width(records: &[Record]) -> usize {
    records.iter().flat_map(Record::filled).map(|(column, _)| column + 1).max().unwrap_or(0)
}

fn search(sample: &[Record]) -> LakeResult<usize> {
    // A title fills one cell. In a file where most rows have one field, so does the header.
    let is_wide = sample.iter().filter(|record| record.fields.len() > 1).count() * 2 > sample.len();
    let is_title = |record: &Record| is_wide && record.filled().map(|(column, _)| column).eq([0]);
    let first = sample.iter().position(|record| !is_title(record)).unwrap_or(0);
    let index = match (first..sample.len()).find(|&index| names_all(&sample[index..])) {
        Some(index) if index > first && is_set_apart(sample, index) => index,
        Some(index) if index > first => {
            let (upper, lower) = (sample[first].line, sample[index].line);
            return refuse(format!(
                "line {upper} leaves some columns without a name: say which line is the header, with \
                 `--header-line {upper}` or `--header-line {lower}`"
            ));
        }
        _ => first,
    };
    let line = sample[index].line;
    match sample[index].filled().find(|(_, field)| looks_like_data(field)) {
        Some((_, value)) => refuse(format!(
            "line {line} should name the columns, but has {}: give `--header-line {line}` if it does, another line if \
             that does, or `--no-header`",
            shown(value)
        )),
        None => Ok(index),
    }
}

/// Whether the first record has a name for each column that most records reach and any of them fills. The first column
/// needs none: pandas writes its index so.
fn names_all(records: &[Record]) -> bool {
    let mut lengths: Vec<usize> = records.iter().map(|record| record.fields.len()).collect();
    lengths.sort_unstable();
    let usual_length = lengths[lengths.len() / 2];
    let used: BTreeSet<usize> = records.iter().flat_map(Record::filled).map(|(column, _)| column).collect();
    let is_named = |column: usize| records[0].fields.get(column).is_some_and(|name| !name.is_empty());
    used.into_iter().filter(|column| (1..usual_length).contains(column)).all(is_named)
}

/// Whether all above it is `#` comments, or a few lines with a blank one after them that reach fewer columns.
fn is_set_apart(sample: &[Record], index: usize) -> bool {
    let (above, header) = (&sample[..index], &sample[index]);
    let has_gap = above.last().is_some_and(|last| last.line + 1 < header.line);
    let is_sparse = |record: &Record| record.filled().count() <= 2;
    above.iter().all(|record| record.fields[0].starts_with("# ")) || (has_gap && above.iter().all(is_sparse))
}
