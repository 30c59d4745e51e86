//! Opens the file so that it can be read twice, and detects its format.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::options::{FileFormat, Options};
use super::refusal::{refuse, unreadable};
use crate::LakeResult;

const HEAD_BYTES: u64 = 512;
const GZIP: &[u8] = b"\x1f\x8b";
/// Parquet's magic number and the first byte of a page, since a CSV file may start with `PAR1` too.
const PARQUET: &[u8] = b"PAR1\x15";
const WORKBOOKS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

pub(super) struct Source {
    file: File,
    pub format: FileFormat,
}

impl Source {
    /// `-` is standard input.
    pub fn open(path: &Path, options: &Options) -> LakeResult<Self> {
        let (file, name) = (plain_file(path).map_err(unreadable)?, path.to_string_lossy().to_lowercase());
        let head = head(&file).map_err(unreadable)?;
        let signs: Vec<u8> = head.iter().copied().filter(u8::is_ascii_graphic).collect();
        let format = match (options.format, name.trim_end_matches(".gz").rsplit('.').next()) {
            _ if WORKBOOKS.iter().any(|start| head.starts_with(start)) => {
                return refuse("it is a workbook or an archive: save the sheet as CSV, or unpack the file".into());
            }
            (Some(given), _) => given,
            (_, extension) if head.starts_with(PARQUET) || extension == Some("parquet") => FileFormat::Parquet,
            (_, Some("jsonl" | "ndjson" | "json")) => FileFormat::Json,
            _ if signs.starts_with(b"{\"") || signs.starts_with(b"[{") => FileFormat::Json,
            _ => FileFormat::Csv,
        };
        let Some(flag) = options.inapplicable_flag(format) else { return Ok(Self { file, format }) };
        refuse(format!("{flag} has no meaning for {}", if format == FileFormat::Json { "JSON" } else { "Parquet" }))
    }

    /// A reader from the first byte. All readers share one file position, so only one may run at a time.
    pub fn reader(&self) -> LakeResult<File> {
        (&self.file).rewind().and_then(|()| self.file.try_clone()).map_err(unreadable)
    }

    pub fn share_read(&self) -> f64 {
        (&self.file).stream_position().unwrap_or(0) as f64 / self.file.metadata().map_or(1, |it| it.len().max(1)) as f64
    }
}

/// What comes through a pipe or gzip is copied to a temporary file.
fn plain_file(path: &Path) -> io::Result<File> {
    let file = if path == Path::new("-") { spool(io::stdin())? } else { File::open(path)? };
    let file = if file.metadata()?.is_file() { file } else { spool(file)? };
    if head(&file)?.starts_with(GZIP) { spool(MultiGzDecoder::new(file)) } else { Ok(file) }
}

fn spool(mut bytes: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut bytes, &mut file).and_then(|_| file.rewind()).map(|()| file)
}

fn head(mut file: &File) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head).and_then(|_| file.rewind()).map(|()| head)
}
