//! Finds the items of a batch: the elements of one array, or values one after another, as in JSON Lines.
//!
//! The splitter works on bytes, so that invalid UTF-8 spoils only the item that holds it.

use serde::de::IgnoredAny;

use crate::http::{BYTE_ORDER_MARK, HttpResult, Problem};

pub const MAX_ITEM_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
/// A line that is left open is read on into the next ones, which are then read again. Lines that each open a bracket
/// would make that quadratic, so rereading may come to this many times the body.
const MAX_REREADS: usize = 8;

pub struct Item<'a> {
    pub bytes: &'a [u8],
    /// Why the item is not one JSON value within the limits.
    pub fault: Option<Problem>,
}

impl<'a> Item<'a> {
    /// An item from bytes that are valid JSON, but may still exceed a limit.
    pub fn of(bytes: &'a [u8]) -> Self {
        Self { bytes, fault: check_limits(bytes).err() }
    }

    pub fn is_object(&self) -> bool {
        self.fault.is_none() && self.bytes.starts_with(b"{")
    }
}

/// Hands `take` each item. Fails if the body is no JSON at all.
pub fn for_each<'a>(body: &'a [u8], mut take: impl FnMut(Item<'a>) -> HttpResult<()>) -> HttpResult<()> {
    let start = skip_blanks(body);
    if let Some(inside) = start.strip_prefix(b"[") {
        match split_value(start) {
            Ok((_, rest)) if skip_blanks(rest).is_empty() => return elements(start).map(Item::of).try_for_each(take),
            // Once an array is broken, nothing tells its elements from their members.
            Err(error) if skip_blanks(inside).starts_with(b"{") => return Err(not_json(body, &error)),
            // Not one array, so read as separate values: the first line may be `[INFO] started`, for example.
            _ => {}
        }
    }
    sequence(body, &mut take)
}

/// `array` is known to be a valid array.
pub fn elements(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = &array[1..];
    std::iter::from_fn(move || {
        let (element, after) = split_value(rest.trim_ascii_start()).ok()?;
        let after = after.trim_ascii_start();
        rest = after.strip_prefix(b",").unwrap_or(after);
        Some(element)
    })
}

fn sequence<'a>(body: &'a [u8], take: &mut impl FnMut(Item<'a>) -> HttpResult<()>) -> HttpResult<()> {
    let mut rest = skip_blanks(body);
    let (mut any_json, mut first_error, mut reread) = (false, None, 0);
    while !rest.is_empty() {
        let (cause, read) = match split_value(rest) {
            Ok((value, after)) => match after_separator(value, after) {
                Some(next) => {
                    take(Item::of(value))?;
                    (any_json, rest) = (true, skip_blanks(next));
                    continue;
                }
                None => ("text follows the value on its line".to_owned(), value.len()),
            },
            Err(error) => (error.to_string(), bytes_before(&error, rest)),
        };
        reread += read;
        if reread > MAX_REREADS * body.len() {
            return Err(Problem::invalid("the body is not JSON: too many lines open a value and never close it"));
        }
        let after = after_broken(rest, indent_before(&body[..body.len() - rest.len()]));
        let bytes = rest[..rest.len() - after.len()].trim_ascii_end();
        take(Item { bytes, fault: Some(Problem::invalid(format!("not valid JSON: {cause}"))) })?;
        first_error.get_or_insert(cause);
        rest = skip_blanks(after);
    }
    if any_json { Ok(()) } else { Err(not_json(body, &first_error.unwrap_or_else(|| "it is empty".into()))) }
}

/// The value at the start, and what follows it. Skipping a value does not recurse, so no depth can overflow the stack.
fn split_value(bytes: &[u8]) -> serde_json::Result<(&[u8], &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    values.next().unwrap_or_else(|| Err(serde::de::Error::custom("it is empty")))?;
    Ok(bytes.split_at(values.byte_offset()))
}

/// Skips the separator after a value. A value must end its line, or be an object that the next object follows.
/// Otherwise it only looks like an item, as the `200` of `200 OK` does.
fn after_separator<'a>(value: &[u8], after: &'a [u8]) -> Option<&'a [u8]> {
    let skip_spaces = |bytes: &'a [u8]| &bytes[bytes.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()..];
    let is_object = value.starts_with(b"{");
    let next = skip_spaces(after);
    let next = next.strip_prefix(b",").filter(|_| is_object).map_or(next, skip_spaces);
    match next.strip_prefix(BYTE_ORDER_MARK).unwrap_or(next) {
        [] | [b'\r' | b'\n', ..] => Some(next),
        [b'{', ..] if is_object => Some(next),
        _ => None,
    }
}

/// What follows a broken item: its line, and if it was pretty-printed, the lines of its members. An object nested in
/// it must not pass for an item.
fn after_broken(item: &[u8], indent: usize) -> &[u8] {
    let mut lines = lines(item);
    let first = lines.next().unwrap_or_default();
    let is_left_open = matches!(first.trim_ascii_end().last(), Some(b'{' | b'[' | b',' | b':'));
    let is_member = |line: &&[u8]| {
        let text = line.trim_ascii_start();
        let is_indented = text.is_empty() || line.len() - text.len() > indent;
        (is_indented && (is_left_open || first.starts_with(b"{")))
            || (is_left_open && matches!(text.first(), Some(b'"' | b'}' | b']')))
    };
    &item[first.len() + lines.take_while(is_member).map(<[u8]>::len).sum::<usize>()..]
}

/// The indentation of the last line of `before`.
fn indent_before(before: &[u8]) -> usize {
    let line = before.rsplit(ends_line).next().unwrap_or_default();
    line.len() - line.trim_ascii_start().len()
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(ends_line)
}

fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn bytes_before(error: &serde_json::Error, bytes: &[u8]) -> usize {
    let earlier_lines = bytes.split_inclusive(|byte| *byte == b'\n').take(error.line().saturating_sub(1));
    earlier_lines.map(<[u8]>::len).sum::<usize>() + error.column()
}

/// Files that were joined each bring their own byte order mark.
fn skip_blanks(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.trim_ascii_start().strip_prefix(BYTE_ORDER_MARK) {
        bytes = rest;
    }
    bytes.trim_ascii_start()
}

fn check_limits(value: &[u8]) -> HttpResult<()> {
    if value.len() > MAX_ITEM_BYTES {
        return Err(Problem::invalid("an item is at most 1 MiB"));
    }
    // Counting is many times quicker than following the strings, and few items have this many brackets at all.
    let brackets: u32 = value.iter().map(|byte| u32::from(matches!(byte, b'{' | b'['))).sum();
    if brackets as usize <= MAX_DEPTH {
        return Ok(());
    }
    let (mut depth, mut in_string, mut escaped) = (0, false, false);
    for byte in value {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if depth == MAX_DEPTH => {
                return Err(Problem::invalid(format!("an item is nested at most {MAX_DEPTH} deep")));
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

pub fn check_not_compressed(body: &[u8]) -> HttpResult<()> {
    let coding = match body {
        [0x1f, 0x8b, ..] => "gzip",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "zstd",
        _ => return Ok(()),
    };
    Err(Problem::invalid(format!("the body is {coding}: send `Content-Encoding: {coding}` with it")))
}

fn not_json(body: &[u8], error: &impl std::fmt::Display) -> Problem {
    check_not_compressed(body).err().unwrap_or_else(|| match body {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Problem::invalid("the body is not JSON: it is UTF-16, and JSON is UTF-8")
        }
        _ => Problem::invalid(format!("the body is not JSON: {error}")),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each item's text, and whether it is valid.
    fn split(body: &str) -> Vec<(&str, bool)> {
        let mut items = Vec::new();
        let add = |item| {
            items.push(item);
            Ok(())
        };
        for_each(body.as_bytes(), add).unwrap();
        items.iter().map(|item| (str::from_utf8(item.bytes).unwrap(), item.fault.is_none())).collect()
    }

    #[test]
    fn a_broken_line_is_one_invalid_item_between_its_valid_neighbours() {
        assert_eq!(
            split("{}\n200 OK\n{\"a\":\n{}"),
            [("{}", true), ("200 OK", false), ("{\"a\":", false), ("{}", true)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn an_array_and_json_lines_hold_the_same_items(texts in prop::collection::vec(r#"[\[\]{}",\\ \n]{0,8}"#, 1..6)) {
            let objects: Vec<_> = texts.iter().map(|text| serde_json::json!({ "a": text }).to_string()).collect();
            let expected: Vec<_> = objects.iter().map(|object| (object.as_str(), true)).collect();
            for body in [objects.join("\n"), format!("[{}]", objects.join(","))] {
                prop_assert_eq!(&split(&body), &expected);
            }
        }
    }
}
