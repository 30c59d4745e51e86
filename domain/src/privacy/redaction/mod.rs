//! Takes pastes' keys, credentials and IP addresses out of text that a producer sent, before analysts see it.

mod encodings;

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use self::encodings::{Unescaped, encoded};
use crate::install::Install;
use crate::lifecycle::KeyService;
use crate::paste::link_key::{LONG_LENGTH, LinkCipher};
use crate::paste::{PasteId, Permutation, key};
use crate::{StoreResult, Stores};

pub const REDACTED: &str = "[redacted]";
/// How many layers of escapes and encodings a secret is looked for under.
const LAYERS: u8 = 3;

/// Each pattern's first group is a credential. Quotes may be escaped, since JSON is often nested in a string.
static CREDENTIALS: LazyLock<[Regex; 12]> = LazyLock::new(|| {
    let (name, key) = (SECRET_NAME, format!(r#"{SECRET_NAME}\\*["']?\s*"#));
    let member = format!(r"{key}(?:=>|[:=])\s*");
    [
        r"(sp[wl]_[A-Za-z0-9_-]+)",
        r"(?i-u:bearer)\s+([A-Za-z0-9._~+/=-]{8,})",
        // Base64, and not the next word of a sentence.
        r"(?i-u:basic)\s+([A-Za-z0-9+/]{2,}[A-Z0-9][A-Za-z0-9+/=]*)",
        r#"://([^/@:\s"]*:[^\s"]+|[^/@?&#\s"]+)@"#,
        &format!(r#"{member}"((?:[^"\\]|\\.)*)"#),
        &format!(r#"{member}\\+"((?:[^"\\]|\\[^"])*)"#),
        &format!(r#"{member}'([^']*)"#),
        &format!(r"{member}[\[{{]((?:[^\]}}\n])*)"),
        // A header's value runs to the end of its line, and a parameter's to the next space.
        &format!(r#"{key}:\s*([^\s"'\\&,\[{{}}][^"\\&,}}\n]*)"#),
        &format!(r#"{key}=>?\s*([^\s"'\\&>\[{{][^\s"\\&]*)"#),
        &format!(r#"--[\w-]*{name} +([^\s"\\-][^\s"\\]*)"#),
        &format!(r"<[\w:-]*{name}>([^<]*)"),
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});
const SECRET_NAME: &str = r"(?i-u:(?:passw|pwd|secret|token|api[_-]?key|access[_-]?key|private[_-]?key|authorization|cookie|credential)[\w-]*)";
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[A-Za-z0-9_-]{20,}").expect("a valid pattern"));
static IPV4: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}").expect("a valid pattern"));
static IPV6: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[0-9A-Fa-f]{0,4}(?::[0-9A-Fa-f]{0,4}){2,8}").expect("a valid pattern"));

pub struct Redactor {
    permutation: Permutation,
    links: LinkCipher,
    last_leased: PasteId,
}

impl Redactor {
    /// The result recognises every paste key that has been issued so far.
    pub async fn load(stores: &Stores) -> StoreResult<Self> {
        Ok(Self::new(&stores.install, KeyService::new(stores).last_leased().await?))
    }

    pub fn new(install: &Install, last_leased: PasteId) -> Self {
        Self { permutation: Permutation::new(install), links: LinkCipher::new(install), last_leased }
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = self.secrets(text, LAYERS);
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|range| range.start);
        let (mut redacted, mut copied) = (String::with_capacity(text.len()), None);
        for mut range in found {
            // Half an escape would spoil the JSON around it.
            range.start -= text[..range.start].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2;
            if copied.is_none_or(|copied| copied < range.start) {
                redacted.extend([&text[copied.unwrap_or(0)..range.start], REDACTED]);
            }
            copied = copied.max(Some(range.end));
        }
        (redacted + &text[copied.unwrap_or(0)..]).into()
    }

    fn secrets(&self, text: &str, layers: u8) -> Vec<Range<usize>> {
        let mut found: Vec<_> = self.paste_keys(text).chain(credentials(text)).chain(addresses(text)).collect();
        let Some(deeper) = layers.checked_sub(1) else { return found };
        if let Some(unescaped) = Unescaped::of(text) {
            found.extend(self.secrets(&unescaped.text, deeper).into_iter().map(|range| unescaped.in_original(range)));
        }
        let has_secret = |pieces: &[String]| pieces.iter().any(|piece| !self.secrets(piece, deeper).is_empty());
        found.extend(encoded(text).filter(|(_, pieces)| has_secret(pieces)).map(|(range, _)| range));
        found
    }

    /// Many words are spelt like a key, but hardly one has a serial number that is leased.
    fn paste_keys(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let bytes = text.as_bytes();
        let words = (0..bytes.len()).flat_map(|start| [key::LENGTH, LONG_LENGTH].map(|length| start..start + length));
        let words = words.filter(|word| {
            ends_word(&bytes[..word.start]) && !bytes.get(word.end).is_some_and(u8::is_ascii_alphanumeric)
        });
        words.filter(|word| {
            let spelt = text.get(word.clone()).filter(|word| word.bytes().all(key::is_in_alphabet));
            let key = spelt.and_then(|word| self.links.resolve(word.parse().ok()?)).filter(|key| key.is_fit_to_issue());
            key.is_some_and(|key| (1..=self.last_leased).contains(&self.permutation.id(key)))
        })
    }
}

/// Whether a word may begin after `before`, which may end in an escape such as `\n`, or in a terminal's escape code.
fn ends_word(before: &[u8]) -> bool {
    match before {
        [] | [.., b'\\', _] | [.., b'0'..=b'9' | b'[', b'm' | b'K'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

fn credentials(text: &str) -> impl Iterator<Item = Range<usize>> {
    let named = CREDENTIALS.iter().flat_map(|pattern| pattern.captures_iter(text)).filter_map(|found| found.get(1));
    let random = LONG_WORD.find_iter(text).filter(|word| looks_random(word.as_str()));
    named.chain(random).map(|found| found.range()).filter(|range| !range.is_empty())
}

/// True for a delete token, and false for a UUID or `IllegalArgumentException`.
fn looks_random(word: &str) -> bool {
    let count = |class: fn(&u8) -> bool| word.bytes().filter(class).count();
    let (upper, lower) = (count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
    upper > 0 && lower > 0 && (count(u8::is_ascii_digit) > 0 || upper * 5 >= word.len())
}

fn addresses(text: &str) -> impl Iterator<Item = Range<usize>> {
    // Digits before an address may be those of an escape, such as `%20`, so its first number may be too large.
    let is_v4 = |found: &str| (0..3).any(|skipped| found[skipped..].parse::<Ipv4Addr>().is_ok());
    // A colon may precede the address, and a colon or a port may follow. `Vec::add` has too few digits to count.
    let is_v6 = |found: &str| {
        let (after, before) = (found.split_once(':').map(|it| it.1), found.rsplit_once(':').map(|it| it.0));
        let between = after.and_then(|rest| rest.rsplit_once(':')).map(|it| it.0);
        found.bytes().any(|byte| byte.is_ascii_digit())
            && [Some(found), after, before, between].into_iter().flatten().any(|it| it.parse::<Ipv6Addr>().is_ok())
    };
    let v4 = IPV4.find_iter(text).filter(move |found| is_v4(found.as_str()));
    v4.chain(IPV6.find_iter(text).filter(move |found| is_v6(found.as_str()))).map(|found| found.range())
}

/// At most `bytes` of the text. No word is cut, since part of a key or an address would not be recognised.
pub fn truncate(text: &str, bytes: usize) -> &str {
    /// Longer than any key or address.
    const LONGEST_WORD: usize = 64;
    if text.len() <= bytes {
        return text;
    }
    let head = &text[..text.floor_char_boundary(bytes)];
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || br"-_.:%\&#;".contains(byte);
    &head[..head.len() - head.bytes().rev().take(LONGEST_WORD).take_while(is_in_word).count()]
}
