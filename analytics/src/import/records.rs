//! Splits lines into fields, strictly. The `csv` crate never fails on a quote: it drops a stray one, and takes the
//! rest of the file into one that is not closed.

use super::lines::{Lines, MAX_ROW};
use super::source::Source;
use super::{Options, refuse};
use crate::{LakeError, LakeResult};

pub(super) struct Record {
    pub line: u64,
    /// Without the spaces around them, unless those are in quotes.
    pub fields: Vec<String>,
}

impl Record {
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.fields.iter().map(String::as_str).enumerate().filter(|(_, field)| !field.is_empty())
    }

    /// Nothing but separators, or dashes as under a heading.
    pub fn is_blank(&self) -> bool {
        self.fields.iter().all(|field| field.bytes().all(|byte| byte == b'-'))
    }
}

pub(super) struct Records<'a> {
    lines: Lines,
    delimiter: char,
    options: &'a Options,
}

impl<'a> Records<'a> {
    pub fn new(source: &Source, delimiter: u8, options: &'a Options) -> LakeResult<Self> {
        Ok(Self { lines: Lines::new(source.reader()?, options), delimiter: delimiter.into(), options })
    }

    /// The next one that is not blank, skipped, or above the header's line.
    pub fn read(&mut self) -> LakeResult<Option<Record>> {
        while let Some(text) = self.lines.read()? {
            let line = self.lines.number;
            let is_preamble = Some(line) < self.options.header_line || (line == 1 && excel_separator(&text).is_some());
            if is_preamble || self.options.skip_lines.contains(&line) {
                continue;
            }
            let record = Record { line, fields: self.split(text)? };
            if !record.is_blank() {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn split(&mut self, mut text: String) -> LakeResult<Vec<String>> {
        let mut fields = Vec::new();
        let mut start = 0;
        loop {
            let length = |text: &str| text.find(self.delimiter).unwrap_or(text.len());
            let bare = &text[start..start + length(&text[start..])];
            if !self.options.no_quotes && bare.trim_start().starts_with('"') {
                let opening = start + bare.len() - bare.trim_start().len();
                let closing = self.closing_quote(&mut text, opening)?;
                fields.push(text[opening + 1..closing].replace("\"\"", "\""));
                let after = text[closing + 1..].split(self.delimiter).next().unwrap_or_default();
                if !after.trim().is_empty() {
                    return Err(bad_quote(self.lines.number, "has text after a closing quote"));
                }
                start = closing + 1 + after.len();
            } else {
                fields.push(bare.trim().to_owned());
                start += bare.len();
            }
            if start == text.len() {
                return Ok(fields);
            }
            start += self.delimiter.len_utf8();
        }
    }

    /// Adds to `text` as many lines as the quoted value spans.
    fn closing_quote(&mut self, text: &mut String, opening: usize) -> LakeResult<usize> {
        let first_line = self.lines.number;
        let mut from = opening + 1;
        loop {
            match text[from..].find('"').map(|offset| from + offset) {
                Some(quote) if text[quote + 1..].starts_with('"') => from = quote + 2,
                Some(quote) => return Ok(quote),
                None if text.len() as u64 > MAX_ROW.as_u64() => {
                    return refuse(format!("line {first_line} opens a quote that is not closed within {MAX_ROW}"));
                }
                None => {
                    let unclosed = || bad_quote(first_line, "opens a quote that is never closed");
                    from = text.len();
                    text.extend(["\n", &self.lines.read()?.ok_or_else(unclosed)?]);
                }
            }
        }
    }
}

/// Excel takes a first line such as `sep=;` to name the delimiter.
pub(super) fn excel_separator(line: &str) -> Option<u8> {
    match line.trim_matches('"').strip_prefix("sep=")?.as_bytes() {
        [delimiter] => Some(*delimiter),
        _ => None,
    }
}

fn bad_quote(line: u64, fault: &str) -> LakeError {
    LakeError::Invalid(format!("line {line} {fault}: mend it, or give `--no-quotes` if quotes are plain text here"))
}
