//! Decodes the escapes of URLs, JSON and HTML, and base64 and hexadecimal, so that secrets in them can be found.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use regex::{Regex, bytes};

const ENTITIES: [(&str, char); 11] = [
    ("&quot;", '"'),
    ("&apos;", '\''),
    ("&amp;", '&'),
    ("&lt;", '<'),
    ("&gt;", '>'),
    ("&equals;", '='),
    ("&colon;", ':'),
    ("&sol;", '/'),
    ("&period;", '.'),
    ("&lowbar;", '_'),
    ("&commat;", '@'),
];
/// Matches one escape. JSON that is nested in a JSON string has extra backslashes.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let (url, json) = (r"\+|%[[:xdigit:]]{2}", r"\\+(?:[/tnr]|u[[:xdigit:]]{4}|x[[:xdigit:]]{2})");
    let entities = ENTITIES.map(|(entity, _)| entity).join("|");
    Regex::new(&format!("{url}|{json}|&#[xX][[:xdigit:]]{{1,6}};|&#[0-9]{{1,7}};|{entities}")).expect("a valid pattern")
});
/// These patterns match runs at least as long as a paste's key, the shortest secret. Base64 may be wrapped into lines.
static BASE64: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:[A-Za-z0-9+/_-]{60,}\r?\n)+[A-Za-z0-9+/_-]+|[A-Za-z0-9+/_-]{10,}").expect("a valid pattern")
});
static HEXADECIMAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[[:xdigit:]]{14,}").expect("a valid pattern"));
static PRINTABLE: LazyLock<bytes::Regex> =
    LazyLock::new(|| bytes::Regex::new(r"[\t\n\r\P{Cc}]{7,}").expect("a valid pattern"));

/// A text with each escape replaced by its character.
pub(super) struct Unescaped {
    pub text: String,
    /// Where each escape ends, in `text` and in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// `None` if `original` has no escapes.
    pub fn of(original: &str) -> Option<Self> {
        let (mut text, mut ends, mut copied) = (String::new(), Vec::new(), 0);
        for escape in ESCAPE.find_iter(original) {
            text.push_str(&original[copied..escape.start()]);
            text.push(character(escape.as_str()).unwrap_or(char::REPLACEMENT_CHARACTER));
            copied = escape.end();
            ends.push((text.len(), copied));
        }
        (copied > 0).then(|| Self { text: text + &original[copied..], ends })
    }

    pub fn in_original(&self, range: Range<usize>) -> Range<usize> {
        let [start, end] = [range.start, range.end].map(|offset| {
            let passed = &self.ends[..self.ends.partition_point(|&(end, _)| end <= offset)];
            passed.last().map_or(offset, |(end, original_end)| original_end + (offset - end))
        });
        start..end
    }
}

fn character(escape: &str) -> Option<char> {
    let digits = escape.trim_matches(|it: char| !it.is_ascii_hexdigit());
    match escape.trim_start_matches('\\').as_bytes() {
        b"+" => Some(' '),
        b"/" => Some('/'),
        b"t" => Some('\t'),
        b"n" => Some('\n'),
        b"r" => Some('\r'),
        [b'&', b'a'..=b'z', ..] => ENTITIES.into_iter().find(|(entity, _)| *entity == escape).map(|(_, it)| it),
        [b'&', b'#', b'0'..=b'9', ..] => char::from_u32(digits.parse().ok()?),
        _ => char::from_u32(u32::from_str_radix(digits, 16).ok()?),
    }
}

/// Each stretch that may be base64 or hexadecimal, with every piece of text that it may stand for.
pub(super) fn encoded(text: &str) -> impl Iterator<Item = (Range<usize>, Vec<String>)> {
    BASE64.find_iter(text).map(|run| {
        let unwrapped = run.as_str().replace(['\r', '\n'], "");
        let hexadecimal = HEXADECIMAL.find_iter(&unwrapped).flat_map(|digits| from_hexadecimal(digits.as_str()));
        let mut pieces = Vec::new();
        for decoded in from_base64(&unwrapped).chain(hexadecimal) {
            let printable = PRINTABLE.find_iter(&decoded);
            pieces.extend(printable.map(|piece| String::from_utf8_lossy(piece.as_bytes()).into_owned()));
        }
        (run.range(), pieces)
    })
}

/// Decodes both alphabets, starting at each of the first four characters, since a path or a name may precede the data.
fn from_base64(run: &str) -> impl Iterator<Item = Vec<u8>> {
    const LENIENT: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));
    let standard = run.replace('-', "+").replace('_', "/");
    (0..4).filter_map(move |skipped| {
        let has_one_over = (standard.len() - skipped) % 4 == 1;
        LENIENT.decode(&standard[skipped..standard.len() - usize::from(has_one_over)]).ok()
    })
}

fn from_hexadecimal(digits: &str) -> impl Iterator<Item = Vec<u8>> {
    [digits, &digits[1..]].into_iter().filter_map(|digits| hex::decode(&digits[..digits.len() / 2 * 2]).ok())
}
