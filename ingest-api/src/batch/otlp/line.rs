//! An OTLP log record, from either encoding, as a record of `logs`.

use std::borrow::Cow;

use bytes::Bytes;
use foldhash::{HashMap, HashMapExt};
use serde::Serializer;
use serde_json::Value;
use spillway_domain::time;
use spillway_schemas::LogRecord;

use crate::batch::{BatchSource, log_line};
use crate::http::HttpResult;

const SERVICE_NAME: &str = "service.name";
/// Each level stands for four severity numbers, from 1.
const LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];

pub type Attributes = Vec<(String, Value)>;

/// What a record shares with its neighbours.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub resource: &'a Attributes,
    pub scope: &'a Attributes,
}

/// As in OTLP, a number that is 0 or a text that is empty was not given.
pub struct Line {
    pub time_nanos: u64,
    pub observed_nanos: u64,
    pub severity_number: i32,
    pub severity_text: String,
    pub body: Value,
    pub attributes: Attributes,
    /// Both ids are in hexadecimal.
    pub trace_id: String,
    pub span_id: String,
    pub event_name: String,
}

impl Line {
    pub fn has_time(&self) -> bool {
        self.time_nanos != 0 || self.observed_nanos != 0
    }

    pub fn encode(self, origin: Origin, source: &BatchSource, index: usize) -> HttpResult<Bytes> {
        let nanos = [self.time_nanos, self.observed_nanos].into_iter().find(|&nanos| nanos != 0);
        let occurred_at = nanos.map_or_else(|| time::now().as_microsecond(), |nanos| (nanos / 1000).cast_signed());
        let by_number = || LEVELS.get(usize::try_from(self.severity_number.checked_sub(1)?).ok()? / 4).copied();
        let level = Some(self.severity_text.as_str()).filter(|text| !text.is_empty()).or_else(by_number);
        let service = [origin.resource, &self.attributes].into_iter().flatten().find(|(name, _)| name == SERVICE_NAME);
        let (message, service) = (text_of(&self.body), service.and_then(|(_, value)| text_of(value)));

        // An id of zeros stands for none.
        let ids = [("trace_id", self.trace_id), ("span_id", self.span_id)];
        let mut own = named_texts(ids.into_iter().filter(|(_, id)| id.bytes().any(|digit| digit != b'0')));
        own.extend(named_texts([("event_name", self.event_name)]));
        own.extend((self.severity_number != 0).then(|| ("severity_number".into(), self.severity_number.into())));
        let layers =
            [("", &own), ("attribute.", &self.attributes), ("scope.", origin.scope), ("resource.", origin.resource)];
        let fields = fields(layers, service.as_deref());

        let [message, service] = [&message, &service].map(Option::as_deref);
        let (fields, occurred_at) = (fields.as_deref(), Some(occurred_at));
        log_line::finish(
            LogRecord { message, service, level, fields, occurred_at, ..Default::default() },
            source,
            index,
        )
    }
}

/// The attributes of a scope, after its name and version as OpenTelemetry spells them outside OTLP.
pub fn scope_attributes(name: String, version: String, attributes: Attributes) -> Attributes {
    [named_texts([("otel.scope.name", name), ("otel.scope.version", version)]), attributes].concat()
}

fn named_texts(texts: impl IntoIterator<Item = (&'static str, String)>) -> Attributes {
    texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name.into(), text.into())).collect()
}

fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        other => Some(other.to_string().into()),
    }
}

/// One object of all layers. A name that an earlier layer has with another value gets its own layer's prefix.
fn fields(layers: [(&str, &Attributes); 4], service: Option<&str>) -> Option<String> {
    let count = layers.iter().map(|(_, attributes)| attributes.len()).sum();
    let (mut taken, mut members) = (HashMap::with_capacity(count), Vec::with_capacity(count));
    for (prefix, attributes) in layers {
        for (name, value) in attributes.iter().filter(|(name, value)| name != SERVICE_NAME || value.as_str() != service)
        {
            let first = *taken.entry(name).or_insert(value);
            if std::ptr::eq(first, value) {
                members.push((Cow::from(name), value));
            } else if first != value {
                members.push((format!("{prefix}{name}").into(), value));
            }
        }
    }
    let mut json = serde_json::Serializer::new(Vec::with_capacity(48 * members.len()));
    (!members.is_empty()).then(|| json.collect_map(members).expect("text and JSON can be written"))?;
    String::from_utf8(json.into_inner()).ok()
}
