//! A file as UTF-8, for a parser to read. It knows the line on which each row starts, and how the row was written.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use bytesize::ByteSize;
use encoding_rs::UTF_8;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::options::Options;
use super::refusal::refuse;
use super::source::Source;
use crate::LakeResult;

const MAX_ROW: ByteSize = ByteSize::mib(16);

pub(super) struct TextReader<'a> {
    decoded: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    pub options: &'a Options,
    /// The line of `last_byte`, counted from 1. A line ends with LF, CRLF or CR.
    pub line: u64,
    last_byte: u8,
    pub row: Vec<u8>,
    row_line: u64,
    pub blank_rows: u64,
}

impl<'a> TextReader<'a> {
    pub fn new(source: &Source, options: &'a Options) -> LakeResult<Self> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(options.encoding.filter(|&it| it != UTF_8)).bom_override(true).utf8_passthru(true);
        let decoded = BufReader::new(decoder.strip_bom(true).build(source.reader()?));
        Ok(Self { decoded, options, line: 0, last_byte: b'\n', row: Vec::new(), row_line: 0, blank_rows: 0 })
    }

    /// All that was read since the last row, and its first line.
    pub fn take_row(&mut self) -> LakeResult<(u64, String)> {
        let (line, encoding) = (self.row_line, self.options.encoding.unwrap_or(UTF_8));
        match String::from_utf8(std::mem::take(&mut self.row)) {
            // A decoder puts U+FFFD for what it cannot read.
            Ok(row) if encoding == UTF_8 || !row.contains(char::REPLACEMENT_CHARACTER) => Ok((line, row)),
            _ => refuse(format!(
                "line {line} is not {}: name the file's encoding, such as `--encoding windows-1252` for a Western \
                 copy of Excel",
                encoding.name()
            )),
        }
    }
}

impl Read for TextReader<'_> {
    /// Stops at each line's end, so that a parser's buffer never holds more than the current row.
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        loop {
            let ahead = self.decoded.fill_buf()?;
            let ahead = &ahead[..ahead.len().min(out.len())];
            let length = ahead.iter().position(is_line_end).map_or(ahead.len(), |end| end + 1);
            let Some(first) = ahead.first().copied() else { return Ok(0) };
            out[..length].copy_from_slice(&ahead[..length]);
            self.decoded.consume(length);
            let starts_line = self.last_byte == b'\n' || (self.last_byte == b'\r' && first != b'\n');
            (self.line, self.last_byte) = (self.line + u64::from(starts_line), out[length - 1]);
            if Some(self.line) < self.options.header_line || self.options.skip_lines.contains(&self.line) {
                continue;
            }
            if self.row.is_empty() {
                self.row_line = self.line;
                if is_line_end(&first) {
                    self.blank_rows += u64::from(starts_line);
                    return Ok(length);
                }
            }
            self.row.extend_from_slice(&out[..length]);
            if self.row.len() as u64 > MAX_ROW.as_u64() {
                return Err(io::Error::other(format!("the row at line {} is longer than {MAX_ROW}", self.row_line)));
            }
            return Ok(length);
        }
    }
}
