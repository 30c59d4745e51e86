//! The records that a window is asked about. A node's own events are too many, so nearly all of them are not.

use std::time::Duration;

use jiff::Timestamp;
use spillway_domain::stores::log::Record;
use spillway_schemas::{Identity, ServerEvent};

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
            Some(occurred_at) if is_prompt(occurred_at, *appended_at) => None,
            Some(_) => ServerEvent::of(payload).map(|event| of_event(event, false)),
            None => match Identity::of(payload) {
                Some(identity) => Some(Self { identity, is_remembered: true }),
                None => ServerEvent::resent(payload).map(|event| of_event(event, true)),
            },
        }
    }
}

/// An event from well in the log's future is not prompt either: its node's clock is ahead, so its age is unknown.
fn is_prompt(occurred_at: i64, appended_at: Timestamp) -> bool {
    Duration::from_micros(appended_at.as_microsecond().abs_diff(occurred_at)) < ServerEvent::RESENT_AFTER
}
