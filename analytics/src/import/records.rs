//! The records of a CSV file, as the `csv` crate splits them, with their quotes checked.

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::reader::MAX_COLUMNS;
use super::source::Source;
use super::text::Text;
use super::{Options, refuse, unreadable};
use crate::LakeResult;

/// The delimiter and the header are found in this many records, or fewer if they pass `SAMPLE_BYTES`.
const SAMPLE_RECORDS: usize = 100;
const SAMPLE_BYTES: u64 = 256 * 1024;
const BAD_QUOTE: &str = "a quote that is not closed, or text after one: mend it, or give `--no-quotes`";

pub(super) struct Record {
    pub line: u64,
    /// Without the spaces around them, unless those are in quotes.
    pub fields: Vec<String>,
}

impl Record {
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.fields.iter().map(String::as_str).enumerate().filter(|(_, field)| !field.is_empty())
    }
}

pub(super) struct Records<'a> {
    pub csv: Reader<Text<'a>>,
    dialect: ReaderBuilder,
    /// The delimiter that a first line such as `sep=;` names for Excel.
    pub declared: Option<u8>,
}

impl<'a> Records<'a> {
    pub fn new(source: &Source, delimiter: u8, options: &'a Options) -> LakeResult<Self> {
        let mut dialect = ReaderBuilder::new();
        dialect.delimiter(delimiter).quoting(!options.no_quotes).has_headers(false).flexible(true);
        Ok(Self { csv: dialect.from_reader(Text::new(source, options)?), dialect, declared: None })
    }

    /// The first record, and those after it up to any that is broken.
    pub fn sample(&mut self) -> LakeResult<Vec<Record>> {
        let first = self.read()?.ok_or_else(|| unreadable("it is empty"))?;
        let more = std::iter::from_fn(|| (self.csv.position().byte() < SAMPLE_BYTES).then(|| self.read().ok()?)?);
        Ok([first].into_iter().chain(more).take(SAMPLE_RECORDS).collect())
    }

    /// The next one that is not blank. `""` is not: that is how writers keep the null of a file's only column.
    pub fn read(&mut self) -> LakeResult<Option<Record>> {
        let mut parsed = ByteRecord::new();
        while self.csv.read_byte_record(&mut parsed).map_err(unreadable)? {
            let (line, written) = self.csv.get_mut().take_row()?;
            match written.trim_matches(['"', '\r', '\n']).strip_prefix("sep=").map(str::as_bytes) {
                Some(&[delimiter]) if line == 1 => self.declared = Some(delimiter),
                _ => match self.checked(line, &written, &mut parsed)? {
                    it if it.filled().next().is_some() || written.trim() == "\"\"" => return Ok(Some(it)),
                    _ => self.csv.get_mut().blank_rows += 1,
                },
            }
        }
        Ok(None)
    }

    /// The crate never fails on a quote: it drops a stray one, and takes the rest of the file into one that is not
    /// closed. So a quoted field must be in the row just as it would be written again.
    fn checked(&self, line: u64, mut written: &str, parsed: &mut ByteRecord) -> LakeResult<Record> {
        let (mut fields, mut index, has_quotes) = (Vec::new(), 0, !self.csv.get_ref().options.no_quotes);
        let quoted = |value: &str| format!("\"{}\"", value.replace('"', "\"\""));
        while let Some(field) = parsed.get(index).map(String::from_utf8_lossy) {
            let (value, length) = if fields.len() == MAX_COLUMNS {
                return refuse(format!("line {line} has more than {MAX_COLUMNS} columns"));
            } else if has_quotes && written.starts_with('"') {
                let value = [&field, field.trim_end()].into_iter().find(|value| written.starts_with(&quoted(value)));
                (value.ok_or_else(|| unreadable(format!("line {line} has {BAD_QUOTE}")))?, quoted(&field).len())
            } else if has_quotes && field.trim_start().starts_with('"') {
                // To the crate, a quote after a space is plain text.
                (written, index) = (written.trim_start(), 0);
                self.dialect.from_reader(written.as_bytes()).read_byte_record(parsed).map_err(unreadable)?;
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
