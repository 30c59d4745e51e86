//! A paste of files. Its body is a manifest: a line of JSON, and then the files themselves if they are small.
//! Larger files are in a pack of their own, so that the log and the caches hold only the manifest.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::pack::{Hour, PackName, Toc};
use crate::paste::{MAX_PASTE_BYTES, Paste, checksum};
use crate::{Cause, StoreError, StoreResult, check_format, to_json};

pub const MAX_FILES: usize = 20;
/// The most that `pastes.max_size` may be. A node holds an upload in memory, and S3 takes it in one request.
pub const MAX_FILES_BYTES: usize = 64 << 20;
/// Files that are no larger than this together travel in the body.
pub const MAX_INLINE_BYTES: usize = MAX_PASTE_BYTES;

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub bytes: Bytes,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    pub name: String,
    pub size: u32,
    /// BLAKE3, in hexadecimal.
    checksum: String,
    pub is_image: bool,
    /// Where the file starts: in its pack, or after the manifest's line.
    offset: u32,
}

impl FileEntry {
    pub fn matches(&self, bytes: &[u8]) -> bool {
        bytes.len() == self.size as usize && hex::encode(checksum(bytes)) == self.checksum
    }

    pub fn has_bytes_of(&self, other: &Self) -> bool {
        self.checksum == other.checksum
    }

    pub fn range(&self) -> Range<u32> {
        self.offset..self.offset.saturating_add(self.size)
    }
}

#[derive(Debug, Clone)]
pub struct Manifest {
    pub files: Vec<FileEntry>,
    /// `None` if the files are in the body.
    pub pack: Option<PackName>,
    inline: Bytes,
}

#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    /// Without its hour, which is the paste's.
    pack: Option<i64>,
    files: Vec<FileEntry>,
}

impl Manifest {
    /// A body that holds these files.
    pub fn encode_inline(files: &[File]) -> Bytes {
        let offsets = files.iter().scan(0, |end, file| Some(std::mem::replace(end, *end + file.bytes.len() as u32)));
        let mut body = encode_line(files, None, offsets);
        files.iter().for_each(|file| body.extend_from_slice(&file.bytes));
        body.into()
    }

    /// A body that refers to these files in `pack`.
    pub fn encode_packed(files: &[File], pack: PackName, toc: &Toc) -> Bytes {
        encode_line(files, Some(pack), toc.entries.iter().map(|entry| entry.range.start)).into()
    }

    /// `None` if the paste is not one of files. No error quotes the body.
    pub fn decode(paste: &Paste, body: &Bytes) -> StoreResult<Option<Self>> {
        if paste.files_size.is_none() {
            return Ok(None);
        }
        let what = format!("the manifest of paste {}", paste.id);
        let unreadable = || StoreError::refused(Cause::from(format!("{what} is unreadable")));
        let end = body.iter().position(|&byte| byte == b'\n').ok_or_else(unreadable)?;
        let Line { format, pack, files } = serde_json::from_slice(&body[..end]).map_err(|_| unreadable())?;
        check_format(&what, format, FORMAT)?;
        let (pack, inline) =
            (pack.map(|it| PackName::from_number(Hour::of(paste.created_at), it)), body.slice(end + 1..));
        let fits = |file: &FileEntry| pack.is_some() || file.range().end as usize <= inline.len();
        if !(1..=MAX_FILES).contains(&files.len()) || !files.iter().all(fits) {
            return Err(unreadable());
        }
        Ok(Some(Self { files, pack, inline }))
    }

    /// A file's bytes, unless they are in a pack.
    pub fn inline(&self, file: &FileEntry) -> Option<Bytes> {
        self.pack.is_none().then(|| self.inline.slice(file.range().start as usize..file.range().end as usize))
    }
}

fn encode_line(files: &[File], pack: Option<PackName>, offsets: impl Iterator<Item = u32>) -> Vec<u8> {
    let entry = |(File { name, bytes }, offset): (&File, u32)| FileEntry {
        name: name.clone(),
        size: bytes.len() as u32,
        checksum: hex::encode(checksum(bytes)),
        is_image: image_type(bytes).is_some(),
        offset,
    };
    let line = Line {
        format: FORMAT,
        pack: pack.map(PackName::number),
        files: files.iter().zip(offsets).map(entry).collect(),
    };
    (to_json(&line) + "\n").into()
}

/// The media type of a PNG, JPEG, GIF or WebP image, which are the kinds that hold no script. A name says nothing.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    let media_type = match bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => return Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => return Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return None,
    };
    // A text can begin with these letters too.
    bytes.contains(&0).then_some(media_type)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_known_by_its_bytes_and_a_text_about_one_is_none() {
        let images: [&[u8]; 4] =
            [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff\xe0", b"GIF89a\x01\0", b"RIFF\x1a\0\0\0WEBPVP8L"];
        assert_eq!(images.map(|it| image_type(it).unwrap()), ["image/png", "image/jpeg", "image/gif", "image/webp"]);
        for other in ["GIF89a is a format", "RIFF is WEBP's container", "<svg onload=alert(1)>", ""] {
            assert_eq!(image_type(other.as_bytes()), None, "{other}");
        }
    }
}
