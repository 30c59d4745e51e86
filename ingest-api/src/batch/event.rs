//! A posted event, as a record.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use spillway_domain::lifecycle::KeyService;
use spillway_domain::paste::{LinkCipher, LinkKey, PasteId};
use spillway_domain::privacy::redaction::REDACTED;
use spillway_domain::stores::log::Topic;
use spillway_domain::{Stores, time};
use spillway_schemas::{Delivery, EventKind, EventRecord};
use tokio::runtime::Handle;

use super::batch_id::BatchSource;
use super::items::Item;
use super::{ItemEncoder, timestamp};
use crate::events::new_event_id;
use crate::http::{HttpResult, Member, Object, Problem, quote};

const MAX_EVENT_ID_BYTES: usize = 256;
const MEMBERS: &str = "an event has `kind`, `event_id`, `occurred_at`, `paste`, `user_id`, `target` and `properties`";
/// The members that an accepted event shows to analysts as they are. Any other might hold anything.
const SHOWN: [&str; 6] = ["kind", "event_id", "occurred_at", "user_id", "target", "properties"];

/// Turns the keys that producers send into the ids that the lake knows.
pub struct PasteIds {
    keys: KeyService,
    link_cipher: LinkCipher,
    /// The highest serial number that this node knows to be leased. It only grows, so lower ids need no lookup.
    last_leased: AtomicI64,
}

impl PasteIds {
    pub fn new(stores: &Stores) -> Self {
        Self { keys: KeyService::new(stores), link_cipher: LinkCipher::new(&stores.install), last_leased: 0.into() }
    }
}

/// Encodes the events of one request. Encoding may block, so it must run off the request threads.
pub struct EventEncoder {
    ids: Arc<PasteIds>,
    asked_index: bool,
}

impl EventEncoder {
    pub fn new(ids: Arc<PasteIds>) -> Self {
        Self { ids, asked_index: false }
    }

    /// Every key has a serial number, but a guess almost surely has one that no node has leased. Its event is accepted
    /// all the same, or the reply would tell a producer which keys are real.
    fn paste_id(&mut self, paste: Member) -> HttpResult<Option<PasteId>> {
        let link: LinkKey = paste.text()?.parse().map_err(|_| paste.must_be("a paste's key of 7 or 22 characters"))?;
        let PasteIds { keys, link_cipher, last_leased } = &*self.ids;
        let id = link_cipher.resolve(link).filter(|key| key.is_fit_to_issue()).map(|key| keys.id_of(key));
        if id.is_none_or(|id| id > last_leased.load(Relaxed)) && !std::mem::replace(&mut self.asked_index, true) {
            last_leased.fetch_max(Handle::current().block_on(keys.last_leased())?, Relaxed);
        }
        Ok(id.filter(|id| (1..=last_leased.load(Relaxed)).contains(id)))
    }
}

impl ItemEncoder for EventEncoder {
    const TOPIC: Topic = Topic::Events;

    fn encode(&mut self, json: &[u8], source: &BatchSource, index: usize) -> HttpResult<Bytes> {
        let mut event = Object::parse(json)?;
        let [kind, event_id, occurred_at, paste, user_id, target, properties] =
            ["kind", "event_id", "occurred_at", "paste", "user_id", "target", "properties"]
                .map(|name| event.take(name));
        event.refuse_the_rest(MEMBERS)?;

        let kind = parse_kind(kind.ok_or(Problem::invalid("an event needs a `kind`"))?)?;
        let repeatable_id =
            event_id.map(Member::text_or_integer).transpose()?.or_else(|| source.event_id(index).map(Into::into));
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
        let occurred_at =
            occurred_at.map(timestamp::parse).transpose()?.unwrap_or_else(|| time::now().as_microsecond());
        let user_id = user_id.map(Member::text_or_integer).transpose()?;
        let target = target.map(Member::text_or_integer).transpose()?;
        let record = EventRecord {
            paste_id: paste.map(|paste| self.paste_id(paste)).transpose()?.flatten(),
            user_id: user_id.as_deref(),
            target: target.as_deref(),
            properties: properties.map(|properties| properties.json),
            producer: Some(source.producer.as_str()),
            delivery,
            ..EventRecord::new(&event_id, kind, occurred_at)
        };
        Ok(record.encode())
    }

    /// Shows nothing of an event that does not parse, since nothing then tells where its paste's key is.
    fn show(item: &Item) -> Option<String> {
        let placeholder = serde_json::value::to_raw_value(REDACTED).expect("text is JSON");
        let mut event = Object::parse_with_repeats(item.bytes).ok().filter(|_| item.fault.is_none())?;
        event.replace_values(&SHOWN, &placeholder);
        Some(event.the_rest().unwrap_or_else(|| "{}".into()))
    }
}

fn parse_kind(kind: Member) -> HttpResult<EventKind> {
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
