//! The TOML file in which people declare flows, sources and contexts.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;
use spillway_analytics::TableName;
use spillway_analytics::source::{ColumnType, Format, MAX_COLUMNS};
use spillway_domain::Invalid;
use spillway_domain::stores::log::Topic;
use url::Url;

use crate::flow_catalog::Context;
use crate::workers::{sweeper, upkeep};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlowsFile {
    #[serde(default)]
    contexts: BTreeMap<String, WrittenContext>,
    #[serde(default)]
    pub(crate) sources: BTreeMap<TableName, DeclaredSource>,
    #[serde(default)]
    pub(crate) flows: BTreeMap<TableName, WrittenFlow>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenContext {
    #[serde(default)]
    inherits: Vec<String>,
    #[serde(default)]
    params: BTreeMap<String, Parameter>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WrittenFlow {
    pub query: String,
    pub context: Option<String>,
    #[serde(default)]
    pub from: Start,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "WrittenSource")]
pub(crate) struct DeclaredSource {
    pub topic: Topic,
    pub format: Format,
    pub columns: BTreeMap<String, ColumnType>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenSource {
    topic: String,
    format: String,
    registry: Option<Url>,
    #[serde(default)]
    columns: BTreeMap<String, ColumnType>,
}

impl TryFrom<WrittenSource> for DeclaredSource {
    type Error = Invalid;

    fn try_from(WrittenSource { topic, format, registry, columns }: WrittenSource) -> Result<Self, Invalid> {
        let format = match (format.as_str(), registry) {
            ("json", None) => Ok(Format::Json),
            ("json", Some(_)) => Err("`json` needs no `registry`"),
            ("avro", None) => Err("`avro` needs `registry`, the URL of a schema registry"),
            ("avro", Some(url)) if !["http", "https"].contains(&url.scheme()) => {
                Err("`registry` must start with http:// or https://")
            }
            ("avro", Some(url)) if !url.username().is_empty() || url.password().is_some() => Err(
                "`registry` is shown and stored: put its login in `kafka.registry_username` and `kafka.registry_password`",
            ),
            ("avro", Some(registry)) => Ok(Format::Avro { registry }),
            _ => Err("`format` is `json` or `avro`"),
        };
        if columns.len() > MAX_COLUMNS {
            return Err(Invalid(format!("a source has at most {MAX_COLUMNS} columns")));
        }
        Ok(Self { topic: Topic::foreign(&topic)?, format: format.map_err(|cause| Invalid(cause.into()))?, columns })
    }
}

/// Where a new flow starts to read.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Start {
    Earliest,
    #[default]
    Latest,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Parameter(serde_json::Value);

impl TryFrom<toml::Value> for Parameter {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        Ok(Self(match value {
            toml::Value::String(text) => text.into(),
            toml::Value::Integer(number) => number.into(),
            toml::Value::Float(number) if number.is_finite() => number.into(),
            toml::Value::Boolean(flag) => flag.into(),
            toml::Value::Datetime(time) => time.to_string().into(),
            _ => return Err("a parameter is text, a finite number, a boolean or a date"),
        }))
    }
}

impl FlowsFile {
    pub const MAX_BYTES: usize = 256 << 10;

    pub(crate) fn contexts(&self) -> impl Iterator<Item = (String, Context)> {
        self.contexts.iter().map(|(name, written)| {
            let params = written.params.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
            (name.clone(), Context { inherits: written.inherits.clone(), params })
        })
    }
}

impl FromStr for FlowsFile {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > Self::MAX_BYTES {
            return Err(Invalid(format!("a flows file is at most {} KiB", Self::MAX_BYTES >> 10)));
        }
        let mut file: Self = toml::from_str(text).map_err(|error| Invalid(error.to_string()))?;
        if file.flows.is_empty() && file.sources.is_empty() && file.contexts.is_empty() {
            return Err(Invalid("it has no [flows.NAME], [sources.NAME] or [contexts.NAME]".into()));
        }
        if let Some(name) = file.sources.keys().find(|name| name.is_built_in()) {
            return Err(Invalid(format!(
                "source `{name}`: that is one of Spillway's own tables, so choose another name"
            )));
        }
        if let Some(name) = file.flows.keys().find(|name| name.is_built_in()) {
            let cause = "that is one of Spillway's own tables, so choose another name";
            return Err(Invalid(format!("flow `{name}`: {cause}")));
        }
        if let Some(name) = file.flows.keys().find(|name| [sweeper::NAME, upkeep::NAME].contains(&name.as_str())) {
            return Err(Invalid(format!("flow `{name}`: that is the name of a worker, so choose another")));
        }
        for flow in file.flows.values_mut() {
            // Line ends are normalised, so that a checkout on Windows changes no flow.
            flow.query = flow.query.replace("\r\n", "\n");
        }
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (text, cause) in [
            ("", "no [flows.NAME]"),
            ("flows.events.query = 'q'", "own tables"),
            ("flows.sweeper.query = 'q'", "name of a worker"),
            ("flows.a.qeury = 'q'", "qeury"),
            ("sources.logs = { topic = 't', format = 'json' }", "own tables"),
            ("sources.a = { topic = 'a b', format = 'json' }", "a topic's name"),
            ("sources.a = { topic = 't', format = 'csv' }", "`json` or `avro`"),
            ("sources.a = { topic = 't', format = 'avro' }", "needs `registry`"),
            ("sources.a = { topic = 't', format = 'avro', registry = 'http://u:p@host' }", "registry_password"),
            ("sources.a = { topic = 't', format = 'json', columns.n = 'MONEY' }", "unknown type"),
            ("contexts.a.params.x = nan", "finite number"),
            (&" ".repeat(FlowsFile::MAX_BYTES + 1), "256 KiB"),
        ] {
            assert!(text.parse::<FlowsFile>().unwrap_err().0.contains(cause), "{cause}");
        }
    }

    #[test]
    fn a_flow_starts_at_the_latest_record_and_has_unix_line_ends() {
        let file: FlowsFile = r#"flows.a.query = "one\r\ntwo""#.parse().unwrap();
        let flow = file.flows.values().next().unwrap();
        assert!(matches!((flow.from, flow.query.as_str()), (Start::Latest, "one\ntwo")));
    }
}
