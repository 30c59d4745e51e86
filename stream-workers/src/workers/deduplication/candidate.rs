//! The records that a window remembers, and those for which one is built. A node's own events are too many for either.

use std::time::Duration;

use spillway_domain::stores::log::Record;
use spillway_schemas::{Identity, ServerEvent};

/// A record of which a later one can be a repeat.
pub struct Candidate<'a> {
    pub identity: Identity<'a>,
    /// An append that a node gave up on can wait in a socket through a partition, and land after the event was resent.
    pub is_resent: bool,
}

impl<'a> Candidate<'a> {
    pub fn of(payload: &'a [u8]) -> Option<Self> {
        let resent = || ServerEvent::resent(payload).map(|event| Self { identity: event.identity(), is_resent: true });
        Identity::of(payload).map(|identity| Self { identity, is_resent: false }).or_else(resent)
    }
}

/// Whether a record is a candidate, or a first copy so late that its resent one may be in the log.
pub fn needs_window(Record { payload, appended_at, .. }: &Record) -> bool {
    // An event from well in the log's future counts as late: its node's clock is ahead, so its age is unknown.
    let age = |occurred_at| Duration::from_micros(appended_at.as_microsecond().abs_diff(occurred_at));
    match ServerEvent::time_of_first(payload) {
        Some(occurred_at) => age(occurred_at) >= ServerEvent::RESENT_AFTER,
        None => Candidate::of(payload).is_some(),
    }
}
