//! Decides whether bytes are text, and decodes them.

use bytes::Bytes;
use encoding_rs::{UTF_16BE, UTF_16LE};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// The text is the bytes as they came, with their byte order mark if they have one.
    Utf8,
    /// The text is without the byte order mark.
    Utf16,
    /// The text has U+FFFD for the bytes that are not UTF-8.
    Unknown,
}

/// Cheap to clone.
#[derive(Debug, Clone)]
pub struct Text {
    utf8: Bytes,
    pub encoding: Encoding,
}

impl Text {
    /// `None` if the bytes are not text: they are not UTF-8, and hold a NUL character. Only a byte order mark makes
    /// them UTF-16.
    pub fn decode(bytes: &Bytes) -> Option<Self> {
        let (decoded, encoding) = match &bytes[..] {
            all if str::from_utf8(all).is_ok() => return Some(Self { utf8: bytes.clone(), encoding: Encoding::Utf8 }),
            [0xff, 0xfe, rest @ ..] => (UTF_16LE.decode_without_bom_handling(rest).0, Encoding::Utf16),
            [0xfe, 0xff, rest @ ..] => (UTF_16BE.decode_without_bom_handling(rest).0, Encoding::Utf16),
            all if all.contains(&0) => return None,
            all => (String::from_utf8_lossy(all), Encoding::Unknown),
        };
        (!decoded.contains('\0')).then(|| Self { utf8: decoded.into_owned().into(), encoding })
    }

    /// Takes time in proportion to the length, so keep the result.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.utf8).expect("every constructor makes UTF-8")
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.utf8
    }

    /// The text with a line feed for each carriage return that ends a line by itself, if it has any.
    pub(super) fn without_lone_returns(&self) -> Option<Self> {
        let bytes = self.as_bytes();
        let is_lone = |place: usize| bytes[place] == b'\r' && bytes.get(place + 1) != Some(&b'\n');
        let replaced = (0..bytes.len()).map(|place| if is_lone(place) { b'\n' } else { bytes[place] });
        (0..bytes.len()).any(is_lone).then(|| Self { utf8: replaced.collect(), ..*self })
    }
}

/// A grammar would take the mark for a part of the first line.
pub(super) fn without_byte_order_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_text_unless_they_hold_a_nul_and_are_not_utf8() {
        let cases: [(&[u8], _); 9] = [
            (b"a\0b", Some(("a\0b", Encoding::Utf8))),
            (b"\xef\xbb\xbfa", Some(("\u{feff}a", Encoding::Utf8))),
            (b"caf\xe9", Some(("caf\u{fffd}", Encoding::Unknown))),
            (b"\xff\xfea\0\x3d\xd8\x00\xde", Some(("a😀", Encoding::Utf16))),
            (b"\xfe\xff\0a\0\xe9", Some(("aé", Encoding::Utf16))),
            (b"\xff\xfea\0b", Some(("a\u{fffd}", Encoding::Utf16))),
            // UTF-16 with no mark, UTF-32, and an image.
            (b"\xe9\0a\0", None),
            (b"\xff\xfe\0\0a\0\0\0", None),
            (b"\x89PNG\r\n\x1a\n\0", None),
        ];
        for (bytes, expected) in cases {
            let text = Text::decode(&Bytes::from_static(bytes));
            assert_eq!(text.as_ref().map(|text| (text.as_str(), text.encoding)), expected, "{bytes:?}");
        }
    }
}
