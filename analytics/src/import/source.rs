//! The file itself: one that can be read twice, and its format.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::{FileFormat, refuse, unreadable};
use crate::LakeResult;

const HEAD_BYTES: u64 = 512;
const GZIP: &[u8] = b"\x1f\x8b";
/// With the first byte of a page, since a CSV file may start with these letters too.
const PARQUET: &[u8] = b"PAR1\x15";
const ZIP: &[u8] = b"PK\x03\x04";
const OLD_EXCEL: &[u8] = b"\xd0\xcf\x11\xe0";

pub(super) struct Source {
    file: File,
    size: u64,
    pub format: FileFormat,
}

impl Source {
    /// `-` is standard input.
    pub fn open(path: &Path, format: Option<FileFormat>) -> LakeResult<Self> {
        let file = plain_file(path).map_err(unreadable)?;
        let head = head(&file).map_err(unreadable)?;
        if head.starts_with(ZIP) || head.starts_with(OLD_EXCEL) {
            return refuse("it is a workbook or an archive: save the sheet as CSV, or unpack the file".into());
        }
        let size = file.metadata().map_err(unreadable)?.len();
        Ok(Self { file, size, format: format.unwrap_or_else(|| format_of(path, &head)) })
    }

    /// From the first byte. It shares its position with this source, so one reader runs at a time.
    pub fn reader(&self) -> LakeResult<File> {
        (&self.file).rewind().and_then(|()| self.file.try_clone()).map_err(unreadable)
    }

    pub fn share_read(&self) -> f64 {
        (&self.file).stream_position().map_or(0.0, |position| position as f64 / self.size.max(1) as f64)
    }
}

/// What comes through a pipe or gzip is copied to a temporary file.
fn plain_file(path: &Path) -> io::Result<File> {
    let mut file = if path == Path::new("-") { spool(io::stdin())? } else { File::open(path)? };
    if !file.metadata()?.is_file() {
        file = spool(file)?;
    }
    if head(&file)?.starts_with(GZIP) { spool(MultiGzDecoder::new(file)) } else { Ok(file) }
}

fn spool(mut bytes: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut bytes, &mut file)?;
    Ok(file)
}

fn head(mut file: &File) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.rewind()?;
    file.take(HEAD_BYTES).read_to_end(&mut head)?;
    file.rewind()?;
    Ok(head)
}

fn format_of(path: &Path, head: &[u8]) -> FileFormat {
    let name = path.to_string_lossy().to_lowercase();
    let mut signs = head.iter().filter(|byte| byte.is_ascii_graphic());
    match name.trim_end_matches(".gz").rsplit('.').next() {
        _ if head.starts_with(PARQUET) => FileFormat::Parquet,
        Some("parquet") => FileFormat::Parquet,
        Some("jsonl" | "ndjson" | "json") => FileFormat::Jsonl,
        _ if matches!((signs.next(), signs.next()), (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{'))) => {
            FileFormat::Jsonl
        }
        _ => FileFormat::Csv,
    }
}
