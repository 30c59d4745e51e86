//! `config`.

use std::io::{Write, stdout};

use serde_json::{Map, Value, json};
use spillway_domain::settings::Settings;

use crate::settings::{HIDDEN, Sources, flatten, is_secret, without_passwords};

/// The text is TOML, with each source in a comment.
pub fn run(settings: &Settings, sources: &Sources, json: bool) -> anyhow::Result<()> {
    let shown = flatten(json!(settings)).into_iter().map(|(key, value)| {
        let source = sources.places.get(&key).map_or("default", String::as_str);
        // A size would be rounded.
        let is_size = value.as_str().is_some_and(|text| text.ends_with("iB"));
        let value = sources.given.get(&key).filter(|_| is_size).cloned().unwrap_or(value);
        (hide_secrets(&key, value), key, source)
    });
    if json {
        let entry = |(value, key, source)| (key, json!({ "value": value, "source": source }));
        return Ok(writeln!(stdout(), "{:#}", Value::from(shown.map(entry).collect::<Map<_, _>>()))?);
    }
    for (value, key, source) in shown {
        let setting = if value.is_null() { format!("# {key} is not set") } else { format!("{key} = {value}") };
        writeln!(stdout(), "{setting:56}  # {source}")?;
    }
    Ok(())
}

fn hide_secrets(key: &str, value: Value) -> Value {
    match value {
        Value::String(_) if is_secret(key) => HIDDEN.into(),
        Value::String(text) if !key.ends_with("username") => without_passwords(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| hide_secrets(key, item)).collect(),
        other => other,
    }
}
