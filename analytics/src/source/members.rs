//! The members of a JSON object, each as the text that it was written in.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A JSON string, which is copied only if it holds an escape.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Hands `take` each member's name and JSON. Skipping a value does not recurse, so no depth can overflow the stack.
pub fn each_member<'a>(json: &'a str, take: impl FnMut(Cow<'a, str>, &'a str)) -> Result<(), String> {
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.deserialize_map(Members(take)).and_then(|()| reader.end()).map_err(|error| match error.is_data() {
        true => "not a JSON object".into(),
        false => format!("not valid JSON: {error}"),
    })
}

struct Members<F>(F);

impl<'a, F: FnMut(Cow<'a, str>, &'a str)> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((name, value)) = members.next_entry::<Text, &RawValue>()? {
            self.0(name.0, value.get());
        }
        Ok(())
    }
}
