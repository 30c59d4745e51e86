//! The records that a window is asked about. A node's own events are too many, so nearly all of them are not.

use std::time::Duration;

use spillway_domain::stores::log::Record;
use spillway_schemas::{Identity, ServerEvent};

/// A record of which a later one can be a repeat.
pub struct Candidate<'a> {
    pub identity: Identity<'a>,
    pub is_resent: bool,
}

impl<'a> Candidate<'a> {
    pub fn of(payload: &'a [u8]) -> Option<Self> {
        let resent = || ServerEvent::resent(payload).map(|event| Self { identity: event.identity(), is_resent: true });
        Identity::of(payload).map(|identity| Self { identity, is_resent: false }).or_else(resent)
    }
}

/// An append that a node gave up on can wait in a socket through a partition, and land after the event was resent.
/// An event from well in the log's future counts as late too: its node's clock is ahead, so its age is unknown.
pub fn late_first_copy(Record { payload, appended_at, .. }: &Record) -> Option<ServerEvent<'_>> {
    let age = Duration::from_micros(appended_at.as_microsecond().abs_diff(ServerEvent::time_of_first(payload)?));
    (age >= ServerEvent::RESENT_AFTER).then(|| ServerEvent::of(payload))?
}

pub fn needs_window(record: &Record) -> bool {
    Candidate::of(&record.payload).is_some() || late_first_copy(record).is_some()
}
