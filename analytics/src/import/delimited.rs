//! CSV and TSV.

use csv_nose::Sniffer;

use super::header::{self, Header};
use super::lines::Lines;
use super::records::{Record, Records, excel_separator};
use super::rows::{Cell, Row, Rows};
use super::source::Source;
use super::{DecimalMark, Options, Totals, refuse, shown};
use crate::LakeResult;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The delimiter and the header are found in this many lines, or fewer if they pass `SAMPLE_BYTES`.
const SAMPLE_LINES: usize = 100;
const SAMPLE_BYTES: usize = 256 * 1024;
const WORDS_FOR_TOTALS: [&str; 7] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale"];

pub(super) struct Delimited<'a> {
    records: Records<'a>,
    /// Read ahead, so as to know the last row.
    next: Option<Record>,
    header: Header,
    delimiter: u8,
    options: &'a Options,
}

impl<'a> Delimited<'a> {
    pub fn new(source: &Source, options: &'a Options) -> LakeResult<Self> {
        let delimiter = options.delimiter.map_or_else(|| sniff(Lines::new(source.reader()?, options), options), Ok)?;
        let header = header::find(&sample(Records::new(source, delimiter, options)?)?, options)?;
        let mut records = Records::new(source, delimiter, options)?;
        let mut next = records.read()?;
        while next.as_ref().is_some_and(|record| record.line <= header.line) {
            next = records.read()?;
        }
        Ok(Self { records, next, header, delimiter, options })
    }

    fn check_width(&self, record: &Record) -> LakeResult<()> {
        let (line, found, wanted) = (record.line, record.fields.len(), self.header.names.len());
        let delimiter = char::from(self.delimiter);
        if let Some((_, value)) = record.filled().find(|&(column, _)| column >= wanted) {
            return refuse(format!(
                "line {line} has {} beyond the last of the {wanted} columns: put quotes around a value with \
                 {delimiter:?} in it, leave the line out with `--skip-lines {line}`, or give `--delimiter` or \
                 `--columns`",
                shown(value)
            ));
        }
        if found < wanted && !self.options.fill_short_rows {
            return refuse(format!(
                "line {line} has values for {found} of the {wanted} columns: leave it out with `--skip-lines {line}`, \
                 or give `--fill-short-rows` to make the rest null"
            ));
        }
        Ok(())
    }

    fn drops_as_totals(&self, last: &Record) -> LakeResult<bool> {
        let label = last.filled().next().map_or("", |(_, field)| field);
        let is_label = WORDS_FOR_TOTALS.contains(&label.trim_end_matches(':').to_lowercase().as_str());
        match self.options.totals {
            None if is_label => refuse(format!(
                "the last row, at line {}, looks like totals, which a query would count again: give `--totals drop` \
                 or `--totals keep`",
                last.line
            )),
            choice => Ok(is_label && choice == Some(Totals::Drop)),
        }
    }
}

impl Rows for Delimited<'_> {
    fn read(&mut self) -> LakeResult<Option<Row>> {
        let Some(record) = std::mem::replace(&mut self.next, self.records.read()?) else { return Ok(None) };
        if self.next.is_none() && self.drops_as_totals(&record)? {
            return Ok(None);
        }
        self.check_width(&record)?;
        let cell = |text: String| (!text.is_empty()).then_some(Cell { text, is_string: false });
        let cells = record.fields.into_iter().take(self.header.names.len()).map(cell).collect();
        Ok(Some(Row { line: record.line, cells }))
    }

    fn names(&self) -> &[String] {
        &self.header.names
    }

    fn has_decimal_points(&self) -> bool {
        self.delimiter == b','
    }

    fn notes(&self) -> Vec<String> {
        self.header.note.iter().cloned().collect()
    }
}

fn sample(mut records: Records) -> LakeResult<Vec<Record>> {
    let (mut sample, mut bytes) = (Vec::new(), 0);
    while sample.len() < SAMPLE_LINES && bytes < SAMPLE_BYTES {
        let Some(record) = records.read()? else { break };
        bytes += record.fields.iter().map(|field| field.len() + 1).sum::<usize>();
        sample.push(record);
    }
    Ok(sample)
}

fn sniff(mut lines: Lines, options: &Options) -> LakeResult<u8> {
    let mut sample = String::new();
    while lines.number < SAMPLE_LINES as u64 && sample.len() < SAMPLE_BYTES {
        let Some(line) = lines.read()? else { break };
        sample.extend([&line, "\n"]);
    }
    let first_line = sample.lines().next().unwrap_or_default();
    if let Some(delimiter) = excel_separator(first_line) {
        return Ok(delimiter);
    }
    let present: Vec<u8> = DELIMITERS.into_iter().filter(|delimiter| sample.as_bytes().contains(delimiter)).collect();
    if present == b"," && options.decimal == Some(DecimalMark::Comma) && !first_line.contains(',') {
        // One column of numbers.
        return Ok(b';');
    }
    if let [] | [_] = present[..] {
        return Ok(present.first().copied().unwrap_or(b','));
    }
    // The sniffer also considers spaces and slashes, which in a file of ours are text.
    let sniffed = Sniffer::new().sniff_bytes(sample.as_bytes()).ok().map(|found| found.dialect.delimiter);
    let in_first_line = || present.iter().copied().find(|delimiter| first_line.as_bytes().contains(delimiter));
    Ok(sniffed.filter(|delimiter| present.contains(delimiter)).or_else(in_first_line).unwrap_or(b','))
}
