//! A file's lines, numbered as an editor numbers them.

use std::fs::File;
use std::io::{BufRead, BufReader};

use bytesize::ByteSize;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::{Options, refuse, unreadable};
use crate::LakeResult;

pub(super) const MAX_ROW: ByteSize = ByteSize::mib(16);

pub(super) struct Lines {
    text: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    /// Unless it is UTF-8. Its decoder puts U+FFFD for what it cannot read.
    encoding: Option<&'static Encoding>,
    /// Of the line last read, from 1.
    pub number: u64,
}

impl Lines {
    pub fn new(file: File, options: &Options) -> Self {
        let encoding = options.encoding.filter(|&encoding| encoding != UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Self { text: BufReader::new(decoder.build(file)), encoding, number: 0 }
    }

    /// Without its end, which is LF, CRLF or CR.
    pub fn read(&mut self) -> LakeResult<Option<String>> {
        if self.text.fill_buf().map_err(unreadable)?.is_empty() {
            return Ok(None);
        }
        self.number += 1;
        let number = self.number;
        match (String::from_utf8(self.bytes_to_line_end()?), self.encoding) {
            (Ok(line), Some(encoding)) if line.contains(char::REPLACEMENT_CHARACTER) => {
                refuse(format!("line {number} is not {}: name another encoding with `--encoding`", encoding.name()))
            }
            (Ok(line), _) if number == 1 && line.contains('\0') => {
                refuse("line 1 has NUL bytes: if the file is text, try `--encoding utf-16le`".into())
            }
            (Ok(line), _) => Ok(Some(line)),
            (Err(_), _) => refuse(format!(
                "line {number} is not UTF-8: name the file's encoding, such as `--encoding windows-1252` for a \
                 Western copy of Excel"
            )),
        }
    }

    fn bytes_to_line_end(&mut self) -> LakeResult<Vec<u8>> {
        let mut line = Vec::new();
        while line.len() as u64 <= MAX_ROW.as_u64() {
            let ahead = self.text.fill_buf().map_err(unreadable)?;
            let length = ahead.iter().position(|&byte| byte == b'\n' || byte == b'\r').unwrap_or(ahead.len());
            let (end, is_last) = (ahead.get(length).copied(), ahead.is_empty());
            line.extend_from_slice(&ahead[..length]);
            self.text.consume(length + usize::from(end.is_some()));
            if end == Some(b'\r') && self.text.fill_buf().map_err(unreadable)?.starts_with(b"\n") {
                self.text.consume(1);
            }
            if end.is_some() || is_last {
                return Ok(line);
            }
        }
        refuse(format!("line {} is longer than {MAX_ROW}", self.number))
    }
}
