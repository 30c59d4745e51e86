//! Finds a CSV file's delimiter, and the row that names its columns below whatever title a report has.

use super::cells::looks_like_data;
use super::options::{FileFormat, Options};
use super::records::{Record, Records};
use super::refusal::refuse;
use super::source::Source;
use crate::LakeResult;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// For a file of one column. UTF-8 never has this byte.
pub(super) const NO_DELIMITER: u8 = 0xff;

/// Of the delimiters that split the header, picks the one that splits the most rows, then the most to one width.
pub(super) fn find_delimiter(source: &Source, options: &Options) -> LakeResult<u8> {
    let (mut candidates, mut if_none) = (Vec::new(), Ok(NO_DELIMITER));
    for delimiter in DELIMITERS {
        let mut records = Records::new(source, delimiter, options)?;
        let sample = records.sample().map_err(|broken| if_none = Err(broken)).unwrap_or_default();
        if let Some(given) =
            options.delimiter.or(records.declared).or((source.format == FileFormat::Tsv).then_some(b'\t'))
        {
            return Ok(given);
        }
        let mut widths: Vec<usize> = sample.iter().map(|record| record.fields.len()).filter(|&it| it > 1).collect();
        widths.sort_unstable();
        let alike = widths.chunk_by(usize::eq).map(<[_]>::len).max();
        candidates.extend(alike.map(|alike| ((widths.len(), alike), char::from(delimiter), sample)));
    }
    candidates.sort_by_key(|(score, ..)| *score);
    while let Some((score, best, sample)) = candidates.pop() {
        let is_named_by_flag = options.no_header && !options.columns.is_empty();
        let names = if is_named_by_flag { &options.columns } else { &sample[find_header(&sample, options)?].fields };
        if names.len() > 1 {
            let Some((_, rival, _)) = candidates.pop_if(|rival| rival.0 == score) else { return Ok(best as u8) };
            return refuse(format!("{best:?} or {rival:?} may be between its values: give `--delimiter`"));
        }
    }
    if_none
}

/// The header's index in `sample`.
pub(super) fn find_header(sample: &[Record], options: &Options) -> LakeResult<usize> {
    // `1,5` below a single name is one number.
    let is_one_value = |index: usize| sample[0].fields.len() == 1 && looks_like_data(&sample[index].fields.join(","));
    let index =
        (0..sample.len()).find(|&index| names_all(&sample[index..])).filter(|&it| !is_one_value(it)).unwrap_or(0);
    let (first, line) = (sample[0].line, sample[index].line);
    let say = "say which line is the header, with";
    if options.no_header || options.header_line.is_some() {
        Ok(0)
    } else if sample[0].fields[0].contains('\0') {
        refuse(format!("line {first} has NUL bytes: if the file is text, try `--encoding utf-16le`"))
    } else if index > 0 && !is_title(sample, index) {
        refuse(format!("line {first} leaves a column unnamed: {say} `--header-line {first}` or `--header-line {line}`"))
    } else if has_data(&sample[index]) {
        refuse(format!("line {line} has a number or a date: {say} such as `--header-line {line}`, or `--no-header`"))
    } else {
        Ok(index)
    }
}

/// A title as wide as the table cannot be told from a header that has a blank row below it.
pub(super) fn header_note(sample: &[Record], index: usize) -> Option<String> {
    let line = sample[index].line;
    let next = sample[1..].iter().find(|next| next.filled().next().is_some() && !is_comment(next));
    let rival = next.filter(|it| (it.line > line + 1 || is_comment(&sample[0])) && !has_data(it)).map(|it| it.line);
    let title = (index > 0).then(|| format!("took line {line} as the header, and left out what is above it"));
    title.or(rival.map(|next| format!("took line {line} as the header; if it is a title, give `--header-line {next}`")))
}

fn is_comment(record: &Record) -> bool {
    record.fields[0].starts_with("# ")
}

fn has_data(record: &Record) -> bool {
    record.fields.iter().any(|field| looks_like_data(field))
}

/// Whether the first record names each column that most records reach and some record fills. The first column may
/// be unnamed, since pandas writes its index that way.
fn names_all(records: &[Record]) -> bool {
    let is_usual = |column| records.iter().filter(|record| record.fields.len() > column).count() * 2 >= records.len();
    let is_named = |column| records[0].fields.get(column).is_some_and(|name: &String| !name.is_empty());
    records.iter().flat_map(Record::filled).all(|(column, _)| column == 0 || is_named(column) || !is_usual(column))
}

/// Whether every line above `index` is a `#` comment or a short title. A title needs two of: a gap below it, padding,
/// data under the header. With less evidence, or with one word on each of several lines, the lines may be rows.
fn is_title(sample: &[Record], index: usize) -> bool {
    let (above, has_data_below) = (&sample[..index], sample[index + 1..].iter().any(has_data));
    let has_gap = above[index - 1].line + 1 < sample[index].line;
    let is_padded = above.iter().all(|record| record.fields.len() > 1 && record.filled().count() == 1);
    let is_word_list = above.len() > 1 && above.iter().all(|record| !record.fields.concat().contains(' '));
    let is_set_apart = !is_word_list && u8::from(has_gap) + u8::from(is_padded) + u8::from(has_data_below) >= 2;
    above.iter().all(|record| is_comment(record) || (is_set_apart && record.filled().count() <= 2))
}
