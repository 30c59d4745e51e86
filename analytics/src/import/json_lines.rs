//! JSON Lines: an object a line. Arrays and objects within it are kept as JSON text, as `events.properties` is.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::lines::Lines;
use super::rows::{Cell, MAX_COLUMNS, Row, Rows, column_name};
use super::source::Source;
use super::{Options, refuse, shown};
use crate::{LakeError, LakeResult};

pub(super) struct JsonLines<'a> {
    lines: Lines,
    names: Vec<String>,
    places: HashMap<String, usize>,
    options: &'a Options,
}

impl<'a> JsonLines<'a> {
    pub fn new(source: &Source, options: &'a Options) -> LakeResult<Self> {
        Ok(Self { lines: Lines::new(source.reader()?, options), names: Vec::new(), places: HashMap::new(), options })
    }

    fn row(&mut self, line: u64, text: &str) -> LakeResult<Row> {
        let not_json = |error: serde_json::Error| {
            let cause = error.to_string().replace(" at line 1 column ", " at column ");
            LakeError::Invalid(format!(
                "line {line} is not one whole JSON object ({cause}): mend it, leave it out with `--skip-lines {line}`, \
                 or put each object on a line of its own with `jq -c`"
            ))
        };
        let mut json = serde_json::Deserializer::from_str(text);
        let members = json.deserialize_map(Members).and_then(|found| json.end().map(|()| found)).map_err(not_json)?;
        let mut values: Vec<Option<&RawValue>> = Vec::new();
        for (key, value) in members {
            let place = self.place_of(line, &key)?;
            values.resize(self.names.len(), None);
            if values[place].replace(value).is_some() {
                return refuse(format!("line {line} has two members that would be called `{}`", self.names[place]));
            }
        }
        let cells = values.into_iter().map(|value| value.map_or(Ok(None), cell));
        Ok(Row { line, cells: cells.collect::<Result<_, _>>().map_err(not_json)? })
    }

    fn place_of(&mut self, line: u64, key: &str) -> LakeResult<usize> {
        let name = column_name(key);
        if let Some(&place) = self.places.get(&name) {
            return Ok(place);
        }
        if name.is_empty() {
            return refuse(format!("line {line} has the member {}, which cannot name a column", shown(key)));
        }
        if self.names.len() == MAX_COLUMNS {
            return refuse(format!("line {line} brings it to more than {MAX_COLUMNS} columns"));
        }
        self.places.insert(name.clone(), self.names.len());
        self.names.push(name);
        Ok(self.names.len() - 1)
    }
}

impl Rows for JsonLines<'_> {
    fn read(&mut self) -> LakeResult<Option<Row>> {
        while let Some(text) = self.lines.read()? {
            let line = self.lines.number;
            if text.trim().is_empty() || self.options.skip_lines.contains(&line) {
                continue;
            }
            if self.names.is_empty() && text.trim_start().starts_with('[') {
                return refuse("it is a JSON array, not JSON Lines: `jq -c '.[]'` turns one into the other".into());
            }
            return self.row(line, &text).map(Some);
        }
        Ok(None)
    }

    fn names(&self) -> &[String] {
        &self.names
    }

    fn has_decimal_points(&self) -> bool {
        true
    }

    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Numbers stay as they were written, so that a long one loses no digit.
fn cell(value: &RawValue) -> serde_json::Result<Option<Cell>> {
    Ok(match value.get() {
        "null" => None,
        string if string.starts_with('"') => Some(Cell { text: serde_json::from_str(string)?, is_string: true }),
        other => Some(Cell { text: other.to_owned(), is_string: false }),
    })
}

/// An object's members in their order, repeats included.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut object: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}
