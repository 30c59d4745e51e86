//! One JSON object, with its values left as they were written, so that no number is rounded and no member is lost.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::problem::HttpResult;
use super::{Problem, quote};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const MAX_MEMBERS: usize = 4096;

/// The members that nobody has taken yet, in their order.
pub struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> HttpResult<Self> {
        let object = Self::parse_with_repeats(bytes)?;
        let mut names: Vec<&str> = object.0.iter().map(|(name, _)| &*name.0).collect();
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Problem::invalid(format!("the member {} is given twice", quote(pair[0])))),
            None => Ok(object),
        }
    }

    pub fn parse_with_repeats(bytes: &'a [u8]) -> HttpResult<Self> {
        let text = str::from_utf8(bytes)
            .map_err(|error| Problem::invalid(format!("not UTF-8, from byte {} on", error.valid_up_to())))?;
        if !text.trim_start().starts_with('{') {
            return Err(Problem::invalid("not a JSON object"));
        }
        serde_json::from_str(text).map_err(|error| {
            Problem::invalid(if error.is_data() { error.to_string() } else { format!("not valid JSON: {error}") })
        })
    }

    /// The last member of this name, in any letter case. A `null` member counts as absent.
    pub fn peek(&self, name: &'static str) -> Option<Member<'a>> {
        let (_, value) =
            self.0.iter().rfind(|(found, value)| found.0.eq_ignore_ascii_case(name) && value.get() != "null")?;
        Some(Member { name, json: value.get() })
    }

    pub fn take(&mut self, name: &'static str) -> Option<Member<'a>> {
        self.take_as(name, Some)
    }

    /// Takes the last member of exactly this name, if `read` can use it. Earlier ones stay, unless they are `null`.
    pub fn take_as<T>(&mut self, name: &'static str, read: impl FnOnce(Member<'a>) -> Option<T>) -> Option<T> {
        self.0.retain(|(found, value)| found.0 != name || value.get() != "null");
        let index = self.0.iter().rposition(|(found, _)| found.0 == name)?;
        let value = read(Member { name, json: self.0[index].1.get() })?;
        self.0.remove(index);
        Some(value)
    }

    /// Gives every member but those of `kept` the value `placeholder`.
    pub fn replace_values(&mut self, kept: &[&str], placeholder: &'a RawValue) {
        self.0.iter_mut().filter(|(name, _)| !kept.contains(&&*name.0)).for_each(|(_, value)| *value = placeholder);
    }

    /// Names the first member that was not taken.
    pub fn refuse_the_rest(&self, known: &str) -> HttpResult<()> {
        let Some((name, _)) = self.0.first() else { return Ok(()) };
        Err(Problem::invalid(format!("unknown member {}: {known}", quote(&name.0))))
    }

    /// The name and the JSON of each member that was not taken.
    pub fn into_members(self) -> impl DoubleEndedIterator<Item = (Cow<'a, str>, &'a str)> {
        self.0.into_iter().map(|(name, value)| (name.0, value.get()))
    }

    /// The members that were not taken, as a JSON object.
    pub fn the_rest(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| serde_json::to_string(self).expect("text and JSON can be written"))
    }
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'static str,
    /// One valid value.
    pub json: &'a str,
}

impl<'a> Member<'a> {
    pub fn is_text(self) -> bool {
        self.json.starts_with('"')
    }

    pub fn text(self) -> HttpResult<Cow<'a, str>> {
        if self.is_text() && !self.json.contains('\\') {
            return Ok(self.json[1..self.json.len() - 1].into());
        }
        match serde_json::from_str::<Text>(self.json) {
            Ok(text) => Ok(text.0),
            Err(_) if self.is_text() => Err(self.must_be("valid Unicode, but it holds half of a surrogate pair")),
            Err(_) => Err(self.must_be("a string")),
        }
    }

    /// A string, or every digit of an integer. `1.0` and `1e21` may have been rounded already, and are refused.
    pub fn text_or_integer(self) -> HttpResult<Cow<'a, str>> {
        if self.is_text() {
            self.text()
        } else if self.json.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
            Ok(self.json.into())
        } else {
            Err(self.must_be("a string or an integer"))
        }
    }

    pub fn object(self) -> HttpResult<&'a str> {
        if self.json.starts_with('{') { Ok(self.json) } else { Err(self.must_be("an object")) }
    }

    pub fn array(self) -> HttpResult<&'a str> {
        if self.json.starts_with('[') { Ok(self.json) } else { Err(self.must_be("an array")) }
    }

    pub fn must_be(self, what: &str) -> Problem {
        Problem::invalid(format!("`{}` must be {what}", self.name))
    }
}

/// A string that is copied only if it holds an escape.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::with_capacity(8)))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            if self.0.len() == MAX_MEMBERS {
                return Err(de::Error::custom(format_args!("an object may have at most {MAX_MEMBERS} members")));
            }
            self.0.push(member);
        }
        Ok(self)
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (&name.0, value)))
    }
}

/// The same JSON with U+FFFD for each escape that is half of a surrogate pair, which most readers refuse.
pub fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE_BYTES: usize = r"\uD800".len();
    let unit_at = |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE_BYTES)?.strip_prefix(r"\u")?, 16).ok();
    let (mut replaced, mut at) = (Cow::Borrowed(json), 0);
    while let Some(skipped) = json.get(at..).and_then(|rest| rest.find('\\')) {
        at += skipped;
        at += match (unit_at(at), unit_at(at + ESCAPE_BYTES)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 2 * ESCAPE_BYTES,
            (Some(0xD800..0xE000), _) => {
                replaced.to_mut().replace_range(at..at + ESCAPE_BYTES, r"\ufffd");
                ESCAPE_BYTES
            }
            // The next character may be an escaped backslash.
            _ => 2,
        };
    }
    replaced
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_members_that_are_not_taken_keep_their_order_and_their_digits() {
        let mut object = Object::parse(br#"{"z": 1.10, "taken": "x", "a": 18446744073709551617}"#).unwrap();
        assert_eq!(object.take("taken").unwrap().text().unwrap(), "x");
        assert_eq!(object.the_rest().unwrap(), r#"{"z":1.10,"a":18446744073709551617}"#);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn lone_surrogates_become_what_utf_16_decoding_makes_of_them(
            units in prop::collection::vec(prop::sample::select(vec![0x41_u16, 0xD83D, 0xDE00]), 0..8)
        ) {
            let json = format!("\"{}\"", units.iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>());
            let text: String = serde_json::from_str(&replace_lone_surrogates(&json)).unwrap();
            prop_assert_eq!(text, String::from_utf16_lossy(&units));
        }
    }
}
