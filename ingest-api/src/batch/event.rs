//! A posted event, as a record.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use actix_web::web::Data;
use bytes::Bytes;
use spillway_domain::paste::{LinkKey, PasteId};
use spillway_domain::privacy::redaction::REDACTED;
use spillway_domain::stores::log::Topic;
use spillway_domain::time;
use spillway_schemas::{Delivery, EventKind, EventRecord};
use tokio::runtime::Handle;

use super::items::Item;
use super::origin::Origin;
use super::{ItemReader, moment};
use crate::events::new_event_id;
use crate::json::{Member, Object};
use crate::node::Node;
use crate::problem::{Problem, quote};

const MAX_EVENT_ID_BYTES: usize = 256;
const MEMBERS: &str = "an event has `kind`, `event_id`, `occurred_at`, `paste`, `user_id`, `target` and `properties`";
/// The members that an accepted event shows to analysts as they are. Any other might hold anything.
const SHOWN: [&str; 6] = ["kind", "event_id", "occurred_at", "user_id", "target", "properties"];

/// The highest serial number that this node knows to be leased. It only grows, so below it the index has no news.
#[derive(Default)]
pub struct LeaseMark(AtomicI64);

/// Reads the events of one request. It may block, so it belongs off the request threads.
pub struct EventReader {
    node: Data<Node>,
    asked_index: bool,
}

impl ItemReader for EventReader {
    const TOPIC: Topic = Topic::Events;

    fn encode(&mut self, json: &[u8], origin: &Origin, index: usize) -> Result<Bytes, Problem> {
        let mut event = Object::parse(json)?;
        let [kind, event_id, occurred_at, paste, user_id, target, properties] =
            ["kind", "event_id", "occurred_at", "paste", "user_id", "target", "properties"]
                .map(|name| event.take(name));
        event.refuse_the_rest(MEMBERS)?;

        let kind = parse_kind(kind.ok_or(Problem::invalid("an event needs a `kind`"))?)?;
        let repeatable_id =
            event_id.map(Member::text_or_integer).transpose()?.or_else(|| origin.event_id(index).map(Into::into));
        let (event_id, delivery) = match repeatable_id {
            Some(id) => (id, Delivery::AtLeastOnce),
            None => (new_event_id().into(), Delivery::First),
        };
        if !(1..=MAX_EVENT_ID_BYTES).contains(&event_id.len()) {
            return Err(Problem::invalid(format!("`event_id` must be 1 to {MAX_EVENT_ID_BYTES} bytes")));
        }
        if let Some(properties) = properties.filter(|properties| !properties.json.starts_with('{')) {
            return Err(properties.must_be("an object"));
        }
        let occurred_at = occurred_at.map(moment::parse).transpose()?.unwrap_or_else(|| time::now().as_microsecond());
        let user_id = user_id.map(Member::text_or_integer).transpose()?;
        let target = target.map(Member::text_or_integer).transpose()?;
        let record = EventRecord {
            paste_id: paste.map(|paste| self.paste_id(paste)).transpose()?.flatten(),
            user_id: user_id.as_deref(),
            target: target.as_deref(),
            properties: properties.map(|properties| properties.json),
            producer: Some(origin.producer.as_str()),
            delivery,
            ..EventRecord::new(&event_id, kind, occurred_at)
        };
        Ok(record.encode())
    }

    /// Nothing of one that does not parse, since nothing then tells where its paste's key is.
    fn show(item: &Item) -> Option<String> {
        let stand_in = serde_json::value::to_raw_value(REDACTED).expect("text is JSON");
        let mut event = Object::parse_with_repeats(item.bytes).ok().filter(|_| item.fault.is_none())?;
        event.replace_values(&SHOWN, &stand_in);
        Some(event.the_rest().unwrap_or_else(|| "{}".into()))
    }
}

impl EventReader {
    pub fn new(node: Data<Node>) -> Self {
        Self { node, asked_index: false }
    }

    /// Every key has a serial number, but a guess almost surely has one that no node has leased. Its event is accepted
    /// all the same, or the reply would tell a producer which keys are real.
    fn paste_id(&mut self, paste: Member) -> Result<Option<PasteId>, Problem> {
        let link: LinkKey = paste.text()?.parse().map_err(|_| paste.must_be("a paste's key of 7 or 22 characters"))?;
        let Node { keys, link_cipher, lease_mark: LeaseMark(mark), .. } = &**self.node;
        let id = link_cipher.resolve(link).filter(|key| key.is_fit_to_issue()).map(|key| keys.id_of(key));
        if id.is_none_or(|id| id > mark.load(Relaxed)) && !std::mem::replace(&mut self.asked_index, true) {
            mark.fetch_max(Handle::current().block_on(keys.last_leased())?, Relaxed);
        }
        Ok(id.filter(|id| (1..=mark.load(Relaxed)).contains(id)))
    }
}

fn parse_kind(kind: Member) -> Result<EventKind, Problem> {
    match &*kind.text()? {
        "impression" => Ok(EventKind::Impression),
        "like" => Ok(EventKind::Like),
        "share" => Ok(EventKind::Share),
        "follow" => Ok(EventKind::Follow),
        "unfollow" => Ok(EventKind::Unfollow),
        "visit" => Ok(EventKind::Visit),
        own @ ("read" | "delete") => Err(Problem::invalid(format!("the kind `{own}` is the server's own"))),
        other => Err(Problem::invalid(format!(
            "unknown kind {}: post `impression`, `like`, `share`, `follow`, `unfollow` or `visit`",
            quote(other)
        ))),
    }
}
