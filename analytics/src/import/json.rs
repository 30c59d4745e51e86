//! JSON objects, one after another or in an array. What is nested in them stays JSON text, as `events.properties` is.

use std::collections::HashMap;
use std::fmt;
use std::io::Read;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::cells::{Cell, CellKind};
use super::chunks::{ChunkReader, by_rows, column_name};
use super::refusal::{refuse, unreadable};
use super::text_reader::TextReader;
use crate::LakeError;

pub(super) fn open(mut text: TextReader) -> ChunkReader {
    let (mut is_in_array, mut places) = (false, HashMap::new());
    by_rows(move |layout| {
        // serde would take in a whole array at once, so it is given one object at a time.
        loop {
            let mut byte = [0];
            text.row.clear();
            match (text.read(&mut byte).map_err(unreadable)?, byte[0], is_in_array) {
                (0, _, true) => return refuse("it ends within its array, so it may be cut short".into()),
                (0, ..) => return Ok(None),
                (_, b'{', _) => break,
                (_, b'[', false) | (_, b']', true) => is_in_array = !is_in_array,
                (_, b',' | b' ' | b'\t' | b'\r' | b'\n', _) => {}
                (_, other, _) => return Err(not_an_object(text.line, format!("found `{}`", other.escape_ascii()))),
            }
        }
        let members = Deserializer::from_reader(b"{".chain(&mut text)).deserialize_map(Members);
        let (line, mut values) = (text.take_row()?.0, Vec::new());
        for (key, value) in members.map_err(|error| not_an_object(line, error))? {
            // Without `--columns`, `User ID` in one row is `user_id` in the next.
            let name = Some(column_name(&key)).filter(|name| !name.is_empty() && layout.options.columns.is_empty());
            let known = places.len();
            let place = *places.entry(name.unwrap_or_else(|| key.clone())).or_insert(known);
            if place == layout.columns.len() {
                layout.add(&key)?;
            }
            values.resize_with(layout.columns.len(), || None);
            if values[place].replace(cell(&value).map_err(|error| not_an_object(line, error))?).is_some() {
                let name = &layout.columns[place].name;
                return refuse(format!("line {line} has two members that would be called `{name}`"));
            }
        }
        Ok(Some((line, values.into_iter().map(Option::flatten).collect())))
    })
}

/// Leaves out serde's line numbers, which count from the start of the object.
fn not_an_object(line: u64, cause: impl ToString) -> LakeError {
    let cause = cause.to_string().split(" at line ").take(1).collect::<String>();
    unreadable(format!("line {line} starts no whole JSON object ({cause}): mend it, or give `--skip-lines`"))
}

/// Numbers stay as they were written, so that a long one loses no digit. Indented text is put on one line.
fn cell(value: &RawValue) -> serde_json::Result<Option<Cell>> {
    Ok(match value.get() {
        "null" => None,
        string if string.starts_with('"') => Some(Cell { text: serde_json::from_str(string)?, kind: CellKind::String }),
        other => Some(Cell { text: other.split(['\r', '\n']).map(str::trim_ascii).collect(), kind: CellKind::Typed }),
    })
}

/// An object's members in their order, repeats included.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, Box<RawValue>)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut object: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}
