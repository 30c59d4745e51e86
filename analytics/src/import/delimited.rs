//! CSV and TSV.

use super::cells::{Cell, CellKind};
use super::chunks::{ChunkReader, Layout, Row, by_rows};
use super::header::{NO_DELIMITER, find_delimiter, find_header, header_note};
use super::options::{Options, Totals};
use super::records::{Record, Records};
use super::refusal::{excerpt, refuse};
use super::source::Source;
use crate::LakeResult;

const WORDS_FOR_TOTALS: [&str; 7] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale"];

pub(super) fn open<'a>(source: &Source, layout: &mut Layout<'a>) -> LakeResult<ChunkReader<'a>> {
    let (options, delimiter) = (layout.options, find_delimiter(source, layout.options)?);
    let sample = Records::new(source, delimiter, options)?.sample()?;
    let index = find_header(&sample, options)?;
    let used = sample[index..].iter().flat_map(Record::filled).map(|(column, _)| column + 1).max().unwrap_or(0);
    let mut names = if options.no_header { vec![String::new(); used] } else { sample[index].fields.clone() };
    names.truncate(used);
    for name in if options.columns.is_empty() { &names } else { &options.columns } {
        layout.add(name)?;
    }
    layout.has_decimal_points = matches!(delimiter, b',' | NO_DELIMITER);
    layout.notes.extend(header_note(&sample, index).filter(|_| !options.no_header && options.header_line.is_none()));

    let mut records = Records::new(source, delimiter, options)?;
    (0..index + usize::from(!options.no_header)).try_for_each(|_| records.read().map(drop))?;
    records.take_blank_rows();
    // Read ahead, so as to know the last row.
    let mut next = records.read()?;
    Ok(by_rows(move |layout| match std::mem::replace(&mut next, records.read()?) {
        Some(last) if next.is_none() && drops_as_totals(&last, options)? => Ok(None),
        Some(record) => row(record, layout.columns.len(), options).map(Some),
        None => {
            let blank = Some(records.take_blank_rows()).filter(|&rows| rows > 0);
            layout.notes.extend(blank.map(|rows| format!("left out blank rows, {rows} in all")));
            Ok(None)
        }
    }))
}

fn row(record: Record, width: usize, options: &Options) -> LakeResult<Row> {
    let (line, found) = (record.line, record.fields.len());
    let fault = match record.fields.iter().skip(width).find(|field| !field.is_empty()).map(|value| excerpt(value)) {
        Some(value) => format!("{value} beyond the last of the {width} columns: give `--delimiter` or `--columns`"),
        None if found < width && !options.fill_short_rows => {
            format!("values for {found} of the {width} columns: give `--fill-short-rows` to make the rest null")
        }
        None => {
            let cell = |text: String| (!text.is_empty()).then_some(Cell { text, kind: CellKind::Untyped });
            return Ok((line, record.fields.into_iter().map(cell).collect()));
        }
    };
    refuse(format!("line {line} has {fault}, mend its quotes, or leave it out with `--skip-lines {line}`"))
}

fn drops_as_totals(last: &Record, options: &Options) -> LakeResult<bool> {
    let (line, label) = (last.line, last.filled().next().map_or("", |(_, field)| field.trim_end_matches(':')));
    let is_label = WORDS_FOR_TOTALS.iter().any(|word| word.eq_ignore_ascii_case(label));
    if is_label && options.totals.is_none() {
        return refuse(format!("line {line}, the last, looks like totals: give `--totals drop` or `--totals keep`"));
    }
    Ok(is_label && options.totals == Some(Totals::Drop))
}
