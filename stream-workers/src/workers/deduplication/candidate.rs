//! The records that a window is asked about. A node's own events are too many, so nearly all of them are not.

use spillway_domain::stores::log::Record;
use spillway_schemas::{Identity, ServerEvent};

/// A node sends an event again only some seconds after it gave up on the first copy.
const LATE_MICROS: i64 = 2_000_000;

pub struct Candidate<'a> {
    pub identity: Identity<'a>,
    /// Whether a later record can be a repeat of this one.
    pub is_remembered: bool,
}

impl<'a> Candidate<'a> {
    /// An append that a node gave up on can wait in a socket through a partition, and land after the event was sent
    /// again. So a resent event is remembered, and a first copy that is late is looked up.
    pub fn of(Record { payload, appended_at, .. }: &'a Record) -> Option<Self> {
        let of_event = |event: ServerEvent<'a>, is_remembered| Self {
            identity: Identity::Event { producer: None, event_id: event.event_id },
            is_remembered,
        };
        match ServerEvent::time_of_first(payload) {
            Some(occurred_at) if appended_at.as_microsecond().saturating_sub(occurred_at) < LATE_MICROS => None,
            Some(_) => ServerEvent::of(payload).map(|event| of_event(event, false)),
            None => match Identity::of(payload) {
                Some(identity) => Some(Self { identity, is_remembered: true }),
                None => ServerEvent::resent(payload).map(|event| of_event(event, true)),
            },
        }
    }
}
