//! A posted event, as a record.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};
use spillway_domain::lifecycle::KeyService;
use spillway_domain::paste::{LinkCipher, LinkKey, PasteId};
use spillway_domain::privacy::redaction::REDACTED;
use spillway_domain::stores::log::Topic;
use spillway_domain::{Stores, time};
use spillway_schemas::{EventKind, EventRecord};
use tokio::runtime::Handle;

use super::batch_id::BatchSource;
use super::items::Item;
use super::writer::body_limit;
use super::{Accepted, BatchWriter, ItemEncoder, timestamp};
use crate::body::RequestBody;
use crate::http::{HttpResult, Member, Object, Problem, quote};

const MEMBERS: &str = "an event has `kind`, `name`, `event_id`, `occurred_at`, `paste`, `user_id`, `anonymous_id`, `target` and `properties`";
/// The members that an accepted event shows to analysts as they are. Any other might hold anything.
const SHOWN: [&str; 8] = ["kind", "name", "event_id", "occurred_at", "user_id", "anonymous_id", "target", "properties"];

pub async fn accept_events(writer: &BatchWriter, ids: Arc<PasteIds>, body: RequestBody) -> HttpResult<Accepted> {
    let admitted = writer.admit(Topic::Events, &body.request).await?;
    let mut encoder = EventEncoder { ids, asked_index: false };
    let body = body.receive(body_limit(Topic::Events)).await?;
    writer.append(admitted, body, move |body, batch| batch.add_json(body, &mut encoder)).await
}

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
struct EventEncoder {
    ids: Arc<PasteIds>,
    asked_index: bool,
}

impl EventEncoder {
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
    fn encode(&mut self, json: &[u8], source: &BatchSource, index: usize) -> HttpResult<Bytes> {
        let mut event = Object::parse(json)?;
        let [kind, name, event_id, occurred_at, paste, properties] =
            ["kind", "name", "event_id", "occurred_at", "paste", "properties"].map(|name| event.take(name));
        let [user_id, anonymous_id, target] = ["user_id", "anonymous_id", "target"].map(|name| event.take(name));
        let kind = parse_kind(kind.ok_or(Problem::invalid("an event needs a `kind`"))?)?;
        event.refuse_the_rest(MEMBERS)?;

        let name = name.map(Member::text).transpose()?.filter(|name| !name.is_empty());
        if kind == EventKind::Track && name.is_none() {
            return Err(Problem::invalid(r#"a `track` needs a `name`, such as "Order Completed""#));
        }
        let (event_id, delivery) = source.event_id(event_id, index)?;
        let properties = properties.map(Member::object).transpose()?;
        let occurred_at =
            occurred_at.map(timestamp::parse).transpose()?.unwrap_or_else(|| time::now().as_microsecond());
        let user_id = user_id.map(Member::text_or_integer).transpose()?;
        let anonymous_id = anonymous_id.map(Member::text_or_integer).transpose()?;
        let target = target.map(Member::text_or_integer).transpose()?;
        let record = EventRecord {
            paste_id: paste.map(|paste| self.paste_id(paste)).transpose()?.flatten(),
            user_id: user_id.as_deref(),
            anonymous_id: anonymous_id.as_deref(),
            name: name.as_deref(),
            target: target.as_deref(),
            properties,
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

/// The item with a placeholder for its other members' values. Nothing of one that does not parse is shown, since
/// nothing then tells where its secrets are.
pub(super) fn show_only(members: &[&str], item: &Item) -> Option<String> {
    let placeholder = serde_json::value::to_raw_value(REDACTED).expect("text is JSON");
    let mut event = Object::parse_with_repeats(item.bytes).ok().filter(|_| item.fault.is_none())?;
    event.replace_values(members, &placeholder);
    Some(event.the_rest().unwrap_or_else(|| "{}".into()))
}

fn parse_kind(kind: Member) -> HttpResult<EventKind> {
    let kind = kind.text()?;
    match EventKind::deserialize(StrDeserializer::<value::Error>::new(&kind)) {
        Ok(EventKind::Read | EventKind::Delete) => {
            Err(Problem::invalid(format!("the kind `{kind}` is the server's own")))
        }
        Ok(kind) => Ok(kind),
        Err(_) => Err(Problem::invalid(format!(
            r#"unknown kind {}: post any event as {{"kind": "track", "name": "Order Completed"}}. The other kinds are {}"#,
            quote(&kind),
            "impression, like, share, follow, unfollow, visit, page, screen, identify, group and alias"
        ))),
    }
}
