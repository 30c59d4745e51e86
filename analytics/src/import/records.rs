//! The records of a CSV file, as `csv_core` splits them, with their quotes checked.

use std::io::{BufRead, BufReader};

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::chunks::MAX_COLUMNS;
use super::options::Options;
use super::refusal::{refuse, unreadable};
use super::source::Source;
use super::text_reader::TextReader;
use crate::LakeResult;

/// A wider row is refused unread. Exceeds `MAX_COLUMNS`, since the first parse splits a quoted field after a space.
const MAX_FIELDS: usize = 64 * MAX_COLUMNS;
/// The delimiter and the header are found in this many records, or fewer if they pass `SAMPLE_BYTES`.
const SAMPLE_RECORDS: usize = 100;
const SAMPLE_BYTES: u64 = 256 * 1024;
const BAD_QUOTE: &str = "a quote that is not closed, or text after one: mend it, or give `--no-quotes`";

pub(super) struct Record {
    pub line: u64,
    /// Trimmed of surrounding spaces, unless the spaces are inside quotes.
    pub fields: Vec<String>,
}

impl Record {
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.fields.iter().map(String::as_str).enumerate().filter(|(_, field)| !field.is_empty())
    }
}

pub(super) struct Records<'a> {
    text: BufReader<TextReader<'a>>,
    parser: Reader,
    dialect: ReaderBuilder,
    bytes_read: u64,
    /// The delimiter that a first line such as `sep=;` names for Excel.
    pub declared: Option<u8>,
}

/// One row's fields, end to end.
#[derive(Default)]
struct Fields {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Fields {
    /// Returns how many bytes it took, or `None` at the end. It stops once it has more than `MAX_FIELDS`.
    fn read(&mut self, parser: &mut Reader, input: &mut impl BufRead) -> LakeResult<Option<usize>> {
        let (mut taken, mut bytes, mut ends) = (0, 0, 0);
        let is_record = loop {
            let ahead = input.fill_buf().map_err(unreadable)?;
            let (result, read, wrote, ended) =
                parser.read_record(ahead, &mut self.bytes[bytes..], &mut self.ends[ends..]);
            input.consume(read);
            (taken, bytes, ends) = (taken + read, bytes + wrote, ends + ended);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.bytes.resize((2 * bytes).max(256), 0),
                ReadRecordResult::OutputEndsFull if ends <= MAX_FIELDS => self.ends.resize((2 * ends).max(16), 0),
                ReadRecordResult::OutputEndsFull | ReadRecordResult::Record => break true,
                ReadRecordResult::End => break false,
            }
        };
        self.ends.truncate(ends);
        Ok(is_record.then_some(taken))
    }

    fn get(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)?;
        Some(&self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }
}

impl<'a> Records<'a> {
    pub fn new(source: &Source, delimiter: u8, options: &'a Options) -> LakeResult<Self> {
        let mut dialect = ReaderBuilder::new();
        dialect.delimiter(delimiter).quoting(!options.no_quotes);
        let text = BufReader::new(TextReader::new(source, options)?);
        Ok(Self { text, parser: dialect.build(), dialect, bytes_read: 0, declared: None })
    }

    /// How many blank rows were skipped since the last call.
    pub fn take_blank_rows(&mut self) -> u64 {
        std::mem::take(&mut self.text.get_mut().blank_rows)
    }

    /// The first record, and those after it up to any that is broken.
    pub fn sample(&mut self) -> LakeResult<Vec<Record>> {
        let first = self.read()?.ok_or_else(|| unreadable("it is empty"))?;
        let more = std::iter::from_fn(|| (self.bytes_read < SAMPLE_BYTES).then(|| self.read().ok()?)?);
        Ok([first].into_iter().chain(more).take(SAMPLE_RECORDS).collect())
    }

    /// The next record that is not blank. `""` is not blank: writers use it for a null in a one-column file.
    pub fn read(&mut self) -> LakeResult<Option<Record>> {
        let mut parsed = Fields::default();
        while let Some(bytes) = parsed.read(&mut self.parser, &mut self.text)? {
            self.bytes_read += bytes as u64;
            check_width(self.text.get_ref().line, &parsed)?;
            let (line, written) = self.text.get_mut().take_row()?;
            match written.trim_matches(['"', '\r', '\n']).strip_prefix("sep=").map(str::as_bytes) {
                Some(&[delimiter]) if line == 1 => self.declared = Some(delimiter),
                _ => match self.checked(line, &written, &mut parsed)? {
                    it if it.filled().next().is_some() || written.trim() == "\"\"" => return Ok(Some(it)),
                    _ => self.text.get_mut().blank_rows += 1,
                },
            }
        }
        Ok(None)
    }

    /// `csv_core` never fails on a quote: it drops a stray one, and takes the rest of the file into one that is not
    /// closed. So a quoted field must be in the row just as it would be written again.
    fn checked(&self, line: u64, mut written: &str, parsed: &mut Fields) -> LakeResult<Record> {
        let (mut fields, mut index, has_quotes) = (Vec::new(), 0, !self.text.get_ref().options.no_quotes);
        let quoted = |value: &str| format!("\"{}\"", value.replace('"', "\"\""));
        while let Some(field) = parsed.get(index).map(String::from_utf8_lossy) {
            let (value, length) = if fields.len() == MAX_COLUMNS {
                return too_wide(line);
            } else if has_quotes && written.starts_with('"') {
                let value = [&field, field.trim_end()].into_iter().find(|value| written.starts_with(&quoted(value)));
                (value.ok_or_else(|| unreadable(format!("line {line} has {BAD_QUOTE}")))?, quoted(&field).len())
            } else if has_quotes && field.trim_start().starts_with('"') {
                // To `csv_core`, a quote after a space is plain text.
                (written, index) = (written.trim_start(), 0);
                parsed.read(&mut self.dialect.build(), &mut written.as_bytes())?;
                check_width(line, parsed)?;
                continue;
            } else {
                (field.trim(), field.len())
            };
            fields.push(value.to_owned());
            (written, index) = (written.get(length + 1..).unwrap_or_default(), index + 1);
        }
        Ok(Record { line, fields })
    }
}

fn check_width(line: u64, parsed: &Fields) -> LakeResult<()> {
    if parsed.ends.len() > MAX_FIELDS { too_wide(line) } else { Ok(()) }
}

fn too_wide<T>(line: u64) -> LakeResult<T> {
    refuse(format!("line {line} has more than {MAX_COLUMNS} columns"))
}
