//! The bounded buffer between the requests that make events and the task that sends them.

use std::collections::VecDeque;

use bytesize::ByteSize;
use jiff::Timestamp;
use parking_lot::Mutex;
use spillway_domain::UserName;
use spillway_domain::paste::PasteId;
use spillway_schemas::{EventKind, EventRecord};
use tokio::sync::Notify;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::traffic::TrafficMeter;
use super::visit::{Visit, Visitor};

pub(super) struct Event {
    pub kind: EventKind,
    pub paste_id: Option<PasteId>,
    target: Option<&'static str>,
    pub at: Timestamp,
    pub visit: Visit,
}

impl Event {
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.visit.heap_bytes()
    }

    pub(super) fn record<'a>(&'a self, id: &'a str, visitor: Option<&'a Visitor>) -> EventRecord<'a> {
        EventRecord {
            paste_id: self.paste_id,
            target: self.target,
            user_id: self.visit.user.as_ref().map(UserName::as_str),
            visitor: visitor.map(|digits| str::from_utf8(digits).expect("the digits are ASCII")),
            referrer_host: self.visit.referrer_host.as_deref(),
            agent: self.visit.agent.as_deref(),
            ..EventRecord::new(id, self.kind, self.at.as_microsecond())
        }
    }
}

#[derive(Default)]
pub struct EventBuffer {
    pub traffic: TrafficMeter,
    limit_bytes: u64,
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    bytes: usize,
    closed: bool,
}

impl EventBuffer {
    pub fn new(limit: ByteSize) -> Self {
        Self { limit_bytes: limit.as_u64(), ..Self::default() }
    }

    /// Never waits. An event that does not fit is dropped and counted.
    pub fn record(&self, kind: EventKind, paste_id: PasteId, visit: Visit) {
        self.push(Event { kind, paste_id: Some(paste_id), target: None, at: Timestamp::now(), visit });
    }

    /// A page was shown: `target` says what kind of page.
    pub fn record_visit(&self, target: &'static str, paste_id: Option<PasteId>, visit: Visit) {
        self.push(Event { kind: EventKind::Visit, paste_id, target: Some(target), at: Timestamp::now(), visit });
    }

    fn push(&self, event: Event) {
        let mut queue = self.queue.lock();
        let bytes = queue.bytes + event.bytes();
        if queue.closed || bytes as u64 > self.limit_bytes {
            drop(queue);
            return self.traffic.count_dropped(1);
        }
        queue.bytes = bytes;
        queue.events.push_back(event);
        if queue.events.len() == 1 {
            self.changed.notify_one();
        }
    }

    /// Takes no more events. The sender ends once it has appended those that are here.
    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.changed.notify_one();
    }

    pub(super) fn len(&self) -> usize {
        self.queue.lock().events.len()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.queue.lock().closed
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.queue.lock().bytes as u64 > self.limit_bytes / 2
    }

    /// Waits for an event, and returns how many are buffered; 0 once the buffer is closed and empty.
    pub(super) async fn waiting(&self) -> usize {
        loop {
            let (waiting, closed) = {
                let queue = self.queue.lock();
                (queue.events.len(), queue.closed)
            };
            if waiting > 0 || closed {
                return waiting;
            }
            self.changed.notified().await;
        }
    }

    /// The oldest events. They count toward the limit until their bytes are released.
    pub(super) fn take(&self, most: usize) -> Vec<Event> {
        let mut queue = self.queue.lock();
        if queue.events.len() <= most {
            // The next batch will be much like this one, and requests should not have to grow the queue for it.
            let room = VecDeque::with_capacity(queue.events.len());
            return std::mem::replace(&mut queue.events, room).into();
        }
        queue.events.drain(..most).collect()
    }

    pub(super) fn release(&self, bytes: usize) {
        self.queue.lock().bytes -= bytes;
    }
}

pub fn new_event_id() -> String {
    random_id().encode_lower(&mut Uuid::encode_buffer()).to_owned()
}

/// A random UUID, without the system call that `Uuid::new_v4` makes for each.
pub(super) fn random_id() -> Hyphenated {
    uuid::Builder::from_random_bytes(rand::random::<u128>().to_ne_bytes()).into_uuid().hyphenated()
}
