//! A paste's files as one zip. They are not compressed: the large ones seldom shrink, and a read should be cheap.

use std::io::{Cursor, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use spillway_domain::files::File;
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

/// Room for a file's two headers, each with its name.
const HEADER_BYTES: usize = 2 << 10;

pub fn most_bytes(files: &[File]) -> usize {
    files.iter().map(|file| file.bytes.len() + HEADER_BYTES).sum()
}

pub fn encode(files: &[File], modified: Timestamp) -> ZipResult<Vec<u8>> {
    let at = TimeZone::UTC.to_datetime(modified);
    let [month, day, hour, minute, second] =
        [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(i8::cast_unsigned);
    let modified = DateTime::from_date_and_time(at.year().cast_unsigned(), month, day, hour, minute, second);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let options = options.last_modified_time(modified.unwrap_or_default());
    let mut zip = ZipWriter::new(Cursor::new(Vec::with_capacity(most_bytes(files))));
    for file in files {
        zip.start_file(&file.name, options)?;
        zip.write_all(&file.bytes)?;
    }
    Ok(zip.finish()?.into_inner())
}
