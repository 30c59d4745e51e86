//! What tells a retry from a new record, and which partition both go to.
//!
//! Every record of a topic passes through here, so the few fields are read in place. A version that is not named here
//! has no identity: add each new one.

use std::time::Duration;

use bytes::Bytes;

use crate::datum_reader::Datum;
use crate::{Delivery, EVENTS, EventKind, LOGS, REJECTS, without_envelope};

/// This much of a random id spreads records as well as all of it would.
const RANDOM_KEY_BYTES: usize = 4;
/// An event's nullable texts from `user_id` to `properties`.
const FIELDS_BEFORE_TIME: usize = 6;

/// Two records with the same identity are copies of each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Identity<'a> {
    Event {
        producer: Option<&'a str>,
        event_id: &'a str,
    },
    /// A log line or a reject.
    BatchItem {
        producer: Option<&'a str>,
        batch_id: &'a [u8],
        index: i64,
    },
}

impl<'a> Identity<'a> {
    /// `None` if no producer can repeat the record, or if it does not decode: a broken copy must not hide a good one.
    pub fn of(record: &'a [u8]) -> Option<Self> {
        if let Some(datum) = EVENTS.datum_of(2, record) {
            let event = is_delivered(datum, Delivery::AtLeastOnce).then(|| Event::read(datum))??;
            return Some(Self::Event { producer: event.producer, event_id: event.id });
        }
        let item = BatchItem::read(record)?;
        item.texts.iter().flatten().all(|text| str::from_utf8(text).is_ok()).then_some(())?;
        let producer = item.producer.map(str::from_utf8).transpose().ok()?;
        Some(Self::BatchItem { producer, batch_id: item.batch_id, index: item.index })
    }
}

/// An event whose id a node made.
pub struct ServerEvent<'a> {
    pub event_id: &'a str,
    pub occurred_at: i64,
}

impl<'a> ServerEvent<'a> {
    /// A node sends no event again before it is this old, so a first copy that is younger has overtaken none.
    pub const RESENT_AFTER: Duration = Duration::from_secs(2);

    /// Matches both the first copy of the event and a resent one.
    pub fn of(record: &'a [u8]) -> Option<Self> {
        let datum = EVENTS.datum_of(2, record).filter(|datum| !is_delivered(datum, Delivery::AtLeastOnce))?;
        Event::read(datum).map(|event| Self { event_id: event.id, occurred_at: event.occurred_at })
    }

    /// When the first copy of a node's own event occurred. Every read passes through here, so no text is checked.
    pub fn time_of_first(record: &[u8]) -> Option<i64> {
        let mut datum = Datum(EVENTS.datum_of(2, record).filter(|datum| is_delivered(datum, Delivery::First))?);
        let _id_kind_and_paste = (datum.bytes()?, datum.long()?, datum.nullable(Datum::long)?);
        for _ in 0..FIELDS_BEFORE_TIME {
            datum.nullable(Datum::bytes)?;
        }
        let (occurred_at, producer) = (datum.long()?, datum.nullable(Datum::bytes)?);
        producer.is_none().then_some(occurred_at)
    }

    pub fn resent(record: &'a [u8]) -> Option<Self> {
        EVENTS.datum_of(2, record).filter(|datum| is_delivered(datum, Delivery::Resent)).and_then(|_| Self::of(record))
    }

    pub fn identity(&self) -> Identity<'a> {
        Identity::Event { producer: None, event_id: self.event_id }
    }
}

/// The same event as [`Delivery::Resent`], if it was [`Delivery::First`].
pub fn mark_resent(record: Bytes) -> Bytes {
    if !EVENTS.datum_of(2, &record).is_some_and(|datum| is_delivered(datum, Delivery::First)) {
        return record;
    }
    [&record[..record.len() - 1], &[byte_of(Delivery::Resent)]].concat().into()
}

/// The same for all copies of a record. `None` if any partition will do.
pub fn partition_key(record: &[u8]) -> Option<&[u8]> {
    let record = without_envelope(record);
    let Some(datum) = EVENTS.datum_of(2, record) else { return BatchItem::read(record).map(|item| item.batch_id) };
    let id = Datum(datum).bytes()?;
    Some(if is_delivered(datum, Delivery::AtLeastOnce) { id } else { &id[id.len().saturating_sub(RANDOM_KEY_BYTES)..] })
}

/// `delivery` is an event's last byte, so this costs one comparison.
fn is_delivered(datum: &[u8], delivery: Delivery) -> bool {
    datum.last() == Some(&byte_of(delivery))
}

fn byte_of(delivery: Delivery) -> u8 {
    (delivery as u8) << 1
}

struct Event<'a> {
    id: &'a str,
    producer: Option<&'a str>,
    occurred_at: i64,
}

impl<'a> Event<'a> {
    fn read(datum: &'a [u8]) -> Option<Self> {
        let mut datum = Datum(datum);
        let id = datum.text()?;
        datum.symbol(EventKind::Alias as u8)?;
        datum.nullable(Datum::long)?;
        for _ in 0..FIELDS_BEFORE_TIME {
            datum.nullable(Datum::text)?;
        }
        let (occurred_at, producer) = (datum.time()?, datum.nullable(Datum::text)?);
        // Skips `name`, `anonymous_id` and `context`.
        for _ in 0..3 {
            datum.nullable(Datum::text)?;
        }
        datum.symbol(Delivery::Resent as u8)?;
        datum.0.is_empty().then_some(Self { id, producer, occurred_at })
    }
}

struct BatchItem<'a> {
    /// The line's text fields, not yet checked as UTF-8, since most lines have no batch id.
    texts: [Option<&'a [u8]>; 4],
    producer: Option<&'a [u8]>,
    batch_id: &'a [u8],
    index: i64,
}

impl<'a> BatchItem<'a> {
    fn read(record: &'a [u8]) -> Option<Self> {
        let (mut datum, mut texts) = (Datum(LOGS.datum_of(2, record).or(REJECTS.datum_of(1, record))?), [None; 4]);
        if LOGS.datum_of(2, record).is_some() {
            for text in &mut texts {
                *text = datum.nullable(Datum::bytes)?;
            }
            datum.nullable(Datum::time)?;
        } else {
            (texts[0], texts[1]) = (Some(datum.bytes()?), datum.nullable(Datum::bytes)?);
            datum.long()?;
        }
        let (producer, batch_id, index) =
            (datum.nullable(Datum::bytes)?, datum.nullable(Datum::bytes)??, datum.long()?);
        datum.0.is_empty().then_some(Self { texts, producer, batch_id, index })
    }
}
