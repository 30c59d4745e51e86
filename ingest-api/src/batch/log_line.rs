//! A posted log line, as a record.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use spillway_domain::time;
use spillway_schemas::LogRecord;

use super::moment;
use crate::json::{Member, Object};
use crate::problem::Problem;

/// Ours, then that of Fluent Bit and Docker, then that of most logging libraries.
const MESSAGE_NAMES: [&str; 3] = ["message", "log", "msg"];
/// What shippers call the time. Such a member may mean something else, so it also stays in `fields`.
const SHIPPERS_TIME_NAMES: [&str; 5] = ["@timestamp", "timestamp", "time", "ts", "date"];
/// September 2001 to 2191. Any other number under one of those names is likelier a duration, or `20310517093000`.
const PLAUSIBLE_MICROS: Range<i64> = 1_000_000_000_000_000..7_000_000_000_000_000;

pub fn encode(mut line: Object) -> Result<Bytes, Problem> {
    let message = MESSAGE_NAMES.into_iter().find_map(|name| line.take(name));
    let message = message.ok_or(Problem::invalid("a log line needs a `message`"))?.text()?;
    let service = label(&mut line, "service")?;
    // A number stays a number: 3 is an error to syslog, and less than a trace to pino.
    let level = label(&mut line, "level")?;
    let occurred_at = line.take("occurred_at").map(moment::parse).transpose()?;
    let occurred_at = occurred_at.or_else(|| shippers_time(&line)).unwrap_or_else(|| time::now().as_microsecond());
    let fields = line.the_rest();
    let (service, level, fields) = (service.as_deref(), level.as_deref(), fields.as_deref());
    Ok(LogRecord { message: &message, service, level, fields, occurred_at }.encode())
}

/// An object, such as Elastic's `"service": {"name": …}`, stays in `fields`.
fn label<'a>(line: &mut Object<'a>, name: &'static str) -> Result<Option<Cow<'a, str>>, Problem> {
    let is_object = line.peek(name).is_some_and(|member| member.json.starts_with('{'));
    (!is_object).then(|| line.take(name)).flatten().map(Member::text_or_integer).transpose()
}

fn shippers_time(line: &Object) -> Option<i64> {
    SHIPPERS_TIME_NAMES.into_iter().filter_map(|name| line.peek(name)).find_map(|member| {
        let is_rfc_3339 = member.json.contains(':');
        moment::parse(member).ok().filter(|micros| is_rfc_3339 || PLAUSIBLE_MICROS.contains(micros))
    })
}
