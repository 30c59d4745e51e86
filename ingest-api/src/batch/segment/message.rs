//! One of Segment's messages, as an event.

use std::borrow::Cow;

use bytes::Bytes;
use spillway_domain::time;
use spillway_schemas::{EventKind, EventRecord};

use super::context;
use crate::batch::event::show_only;
use crate::batch::{BatchSource, Item, ItemEncoder, timestamp};
use crate::http::{HttpResult, Member, Object, Problem, quote};

/// The members that `rejected` shows. The others may hold the write key, an address or a person's traits.
const SHOWN: [&str; 10] =
    ["type", "messageId", "event", "name", "userId", "anonymousId", "groupId", "previousId", "timestamp", "properties"];
/// These steer a message's delivery, and say nothing of what happened.
const OF_DELIVERY: [&str; 4] = ["writeKey", "integrations", "sentAt", "_metadata"];

pub struct MessageEncoder<'a> {
    /// The kind that the route names, whatever the message's `type`.
    pub kind: Option<EventKind>,
    /// The `context` of the message's batch.
    pub shared: Option<&'a str>,
}

impl ItemEncoder for MessageEncoder<'_> {
    fn encode(&mut self, json: &[u8], source: &BatchSource, index: usize) -> HttpResult<Bytes> {
        let mut message = Object::parse(json)?;
        let declared = message.take("type");
        let kind = self.kind.map_or_else(|| parse_type(declared), Ok)?;
        let (event_id, delivery) = source.event_id(message.take("messageId").filter(|it| it.json != "\"\""), index)?;
        let (user_id, anonymous_id) = (label(&mut message, "userId")?, label(&mut message, "anonymousId")?);
        if user_id.is_none() && anonymous_id.is_none() {
            return Err(Problem::invalid("a message needs a `userId` or an `anonymousId`"));
        }
        let (name, target, details) = match kind {
            EventKind::Track => (required(&mut message, "event")?, None, "properties"),
            EventKind::Group => (None, required(&mut message, "groupId")?, "traits"),
            EventKind::Alias => (None, required(&mut message, "previousId")?, "properties"),
            EventKind::Identify => (None, None, "traits"),
            _ => (label(&mut message, "name")?, None, "properties"),
        };
        // PHP writes an empty object as `[]`.
        let properties = message.take(details).filter(|it| it.json != "[]").map(Member::object).transpose()?;
        let time = message.take("timestamp").or_else(|| message.take("originalTimestamp"));
        let occurred_at = time.map(timestamp::parse).transpose()?.unwrap_or_else(|| time::now().as_microsecond());
        let own = message.take("context").filter(|it| it.json != "[]").map(Member::object).transpose()?;
        let others = message.into_members().filter(|(name, json)| *json != "null" && !OF_DELIVERY.contains(&&**name));
        let context = context::merge([own, self.shared], others)?;
        let record = EventRecord {
            name: name.as_deref(),
            user_id: user_id.as_deref(),
            anonymous_id: anonymous_id.as_deref(),
            target: target.as_deref(),
            properties,
            context: context.as_deref(),
            producer: Some(source.producer.as_str()),
            delivery,
            ..EventRecord::new(&event_id, kind, occurred_at)
        };
        Ok(record.encode())
    }

    fn show(item: &Item) -> Option<String> {
        show_only(&SHOWN, item)
    }
}

fn parse_type(declared: Option<Member>) -> HttpResult<EventKind> {
    match &*declared.ok_or(Problem::invalid("a message in a batch needs a `type`"))?.text()? {
        "track" => Ok(EventKind::Track),
        "page" => Ok(EventKind::Page),
        "screen" => Ok(EventKind::Screen),
        "identify" => Ok(EventKind::Identify),
        "group" => Ok(EventKind::Group),
        "alias" => Ok(EventKind::Alias),
        other => Err(Problem::invalid(format!(
            "unknown type {}: send `track`, `page`, `screen`, `identify`, `group` or `alias`",
            quote(other)
        ))),
    }
}

/// An id or a name. Some libraries send an empty one for none.
fn label<'a>(message: &mut Object<'a>, name: &'static str) -> HttpResult<Option<Cow<'a, str>>> {
    Ok(message.take(name).map(Member::text_or_integer).transpose()?.filter(|text| !text.is_empty()))
}

fn required<'a>(message: &mut Object<'a>, name: &'static str) -> HttpResult<Option<Cow<'a, str>>> {
    label(message, name)?.map(Some).ok_or_else(|| Problem::invalid(format!("this type of message needs `{name}`")))
}
