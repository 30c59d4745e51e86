//! A posted log line, as a record. Any object is accepted: a member that fits no column stays in `fields`.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::Encoding;
use spillway_domain::stores::log::{MAX_RECORD_BYTES, Topic};
use spillway_domain::time;
use spillway_schemas::LogRecord;

use super::batch_id::BatchSource;
use super::items::{self, Item, MAX_ITEM_BYTES};
use super::records::Batch;
use super::writer::body_limit;
use super::{Accepted, BatchWriter, ItemEncoder, plain_text, timestamp};
use crate::body::RequestBody;
use crate::http::{HttpResult, Member, Object, Problem, replace_lone_surrogates};

/// The names of a line's message: ours, Fluent Bit's and Docker's, then that of most logging libraries.
const MESSAGE_NAMES: [&str; 3] = ["message", "log", "msg"];

// What other shippers and libraries call a column, in any letter case. Such a member may mean something else, so it
// also stays in `fields`.
const OTHER_MESSAGE_NAMES: [&str; 10] =
    ["message", "msg", "@message", "@m", "@mt", "RenderedMessage", "short_message", "textPayload", "body", "event"];
const OTHER_SERVICE_NAMES: [&str; 4] = ["service", "service.name", "service_name", "serviceName"];
const OTHER_LEVEL_NAMES: [&str; 12] = [
    "level",
    "severity",
    "levelname",
    "level_name",
    "log.level",
    "log_level",
    "loglevel",
    "severity_text",
    "severityText",
    "lvl",
    "@level",
    "@l",
];
const OTHER_TIME_NAMES: [&str; 15] = [
    "occurred_at",
    "@timestamp",
    "timestamp",
    "time",
    "ts",
    "date",
    "datetime",
    "asctime",
    "@t",
    "_time",
    "timeMillis",
    "timeUnixNano",
    "time_iso8601",
    "time_local",
    "__REALTIME_TIMESTAMP",
];

pub async fn accept_log_lines(writer: &BatchWriter, body: RequestBody) -> HttpResult<Accepted> {
    let mut admitted = writer.admit(Topic::Logs, &body.request).await?;
    let charset = plain_text::charset(&body.request)?;
    admitted.charset = charset.map(Encoding::name);
    let read = move |body: &[u8], batch: &mut Batch| match charset {
        Some(charset) => read_text(body, charset, batch),
        None => batch.add_json(body, &mut LogLineEncoder),
    };
    writer.append(admitted, body.receive(body_limit(Topic::Logs)).await?, read).await
}

fn read_text(body: &[u8], charset: &'static Encoding, batch: &mut Batch) -> HttpResult<()> {
    items::check_not_compressed(body)?;
    let (text, ..) = charset.decode(body);
    batch.reservation.grow(text.len())?;
    if plain_text::is_json(&text) {
        return batch.add_json(text.as_bytes(), &mut LogLineEncoder);
    }
    text.lines().try_for_each(|line| {
        batch.add(encode_text(line, &batch.source, batch.next_index()), line.len(), || Some(line.to_owned()))
    })
}

struct LogLineEncoder;

impl ItemEncoder for LogLineEncoder {
    fn encode(&mut self, json: &[u8], source: &BatchSource, index: usize) -> HttpResult<Bytes> {
        encode_object(&String::from_utf8_lossy(json), source, index)
    }

    fn show(item: &Item) -> Option<String> {
        Some(String::from_utf8_lossy(item.bytes).into_owned())
    }
}

/// A line of plain text is its own message, unless it is a JSON object.
fn encode_text(line: &str, source: &BatchSource, index: usize) -> HttpResult<Bytes> {
    if line.len() > MAX_ITEM_BYTES {
        return Err(Problem::invalid("a line is at most 1 MiB"));
    }
    if Item::of(line.as_bytes()).is_object()
        && let Ok(record) = encode_object(line, source, index)
    {
        return Ok(record);
    }
    let occurred_at = Some(time::now().as_microsecond());
    finish(LogRecord { message: Some(line), occurred_at, ..LogRecord::default() }, source, index)
}

fn encode_object(json: &str, source: &BatchSource, index: usize) -> HttpResult<Bytes> {
    let json = replace_lone_surrogates(json);
    let mut line = Object::parse_with_repeats(json.as_bytes())?;
    let message = message(&mut line);
    let service = label(&mut line, "service", &OTHER_SERVICE_NAMES);
    // A number stays a number: 3 is an error to syslog, and less than a trace to pino.
    let level = label(&mut line, "level", &OTHER_LEVEL_NAMES);
    let occurred_at = occurred_at(&mut line);
    let fields = line.the_rest();
    let [message, service, level] = [&message, &service, &level].map(Option::as_deref);
    let record = LogRecord { message, service, level, fields: fields.as_deref(), occurred_at, ..LogRecord::default() };
    finish(record, source, index)
}

pub(super) fn finish(line: LogRecord, source: &BatchSource, index: usize) -> HttpResult<Bytes> {
    let (producer, batch_id) = (Some(source.producer.as_str()), source.batch_id.as_ref());
    let record = LogRecord { producer, batch_id, batch_index: index as i64, ..line }.encode();
    // U+FFFD takes three bytes, and a member may be in `fields` as well as in its column.
    if record.len() > MAX_RECORD_BYTES {
        Err(Problem::invalid("a line is at most 2 MiB as it is stored"))
    } else {
        Ok(record)
    }
}

fn message<'a>(line: &mut Object<'a>) -> Option<Cow<'a, str>> {
    let text = |member: Member<'a>| member.text().ok();
    (MESSAGE_NAMES.into_iter().find_map(|name| line.take_as(name, text)))
        .or_else(|| line.take("message").map(|member| member.json.into()))
        .or_else(|| OTHER_MESSAGE_NAMES.into_iter().find_map(|name| text(line.peek(name)?)))
}

fn label<'a>(line: &mut Object<'a>, name: &'static str, other_names: &[&'static str]) -> Option<Cow<'a, str>> {
    let read = |member: Member<'a>| member.text_or_integer().ok();
    line.take_as(name, read).or_else(|| other_names.iter().find_map(|name| read(line.peek(name)?)))
}

/// A line's time: the present if it names none, and `None` if the time that it names cannot be read.
fn occurred_at(line: &mut Object) -> Option<i64> {
    line.take_as("occurred_at", |member| timestamp::parse(member).ok()).or_else(|| {
        let mut named = OTHER_TIME_NAMES.into_iter().filter_map(|name| line.peek(name)).peekable();
        if named.peek().is_none() {
            Some(time::now().as_microsecond())
        } else {
            named.find_map(timestamp::parse_if_plausible)
        }
    })
}
