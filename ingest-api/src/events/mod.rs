//! The server's own events: reads, impressions and visits. A request drops one into a bounded buffer and
//! goes on; hashing, encoding and appending happen in [`send`]. A delete must not be lost, so it takes the outbox instead.

mod salt;
mod sender;
mod spill;
mod traffic;
mod visit;

use std::collections::VecDeque;

use bytesize::ByteSize;
use jiff::Timestamp;
use parking_lot::Mutex;
use spillway_domain::lifecycle::outbox;
use spillway_domain::paste::PasteId;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::{StoreResult, Stores, UserName};
use spillway_schemas::{EventKind, EventRecord};
use tokio::sync::Notify;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

pub use self::sender::send;
use self::traffic::TrafficMeter;
pub use self::visit::Visit;
use self::visit::Visitor;
use crate::remove::Remover;

struct Event {
    kind: EventKind,
    paste_id: Option<PasteId>,
    target: Option<&'static str>,
    at: Timestamp,
    visit: Visit,
}

impl Event {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.visit.heap_bytes()
    }

    fn record<'a>(&'a self, id: &'a str, visitor: Option<&'a Visitor>) -> EventRecord<'a> {
        EventRecord {
            paste_id: self.paste_id,
            target: self.target,
            user_id: self.visit.user.as_ref().map(UserName::as_str),
            visitor: visitor.map(Visitor::as_str),
            referrer_host: self.visit.referrer_host.as_deref(),
            agent: self.visit.agent.as_deref(),
            ..EventRecord::new(id, self.kind, self.at.as_microsecond())
        }
    }
}

/// Deletes a paste with its `delete` event. Of all the calls that race for one paste, at most one gets `true`.
/// The event has no `visitor`: whoever holds a paste's token is most likely its owner, and would be known by it.
pub async fn delete_with_event(stores: &Stores, row: &PasteRow, by: Remover<'_>) -> StoreResult<bool> {
    let (user, properties) = match by {
        Remover::Holder(user) => (user, None),
        Remover::Admin(admin) => (Some(admin), Some(r#"{"takedown":true}"#)),
    };
    let id = new_event_id();
    let event = EventRecord::new(&id, EventKind::Delete, Timestamp::now().as_microsecond());
    outbox::delete(
        stores,
        row,
        EventRecord { paste_id: Some(row.paste.id), user_id: user.map(UserName::as_str), properties, ..event },
    )
    .await
}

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
        Self {
            traffic: TrafficMeter::default(),
            limit_bytes: limit.as_u64(),
            queue: Mutex::default(),
            changed: Notify::new(),
        }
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

    fn len(&self) -> usize {
        self.queue.lock().events.len()
    }

    fn is_closed(&self) -> bool {
        self.queue.lock().closed
    }

    fn is_half_full(&self) -> bool {
        self.queue.lock().bytes as u64 > self.limit_bytes / 2
    }

    /// How many events wait, once any do; 0 if none ever will.
    async fn waiting(&self) -> usize {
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
    fn take(&self, most: usize) -> Vec<Event> {
        let mut queue = self.queue.lock();
        if queue.events.len() <= most {
            // The next batch will be much like this one, and requests should not have to grow the queue for it.
            let room = VecDeque::with_capacity(queue.events.len());
            return std::mem::replace(&mut queue.events, room).into();
        }
        queue.events.drain(..most).collect()
    }

    fn release(&self, bytes: usize) {
        self.queue.lock().bytes -= bytes;
    }
}

pub fn new_event_id() -> String {
    random_id().encode_lower(&mut Uuid::encode_buffer()).to_owned()
}

/// Without the system call that `Uuid::new_v4` makes for each.
fn random_id() -> Hyphenated {
    uuid::Builder::from_random_bytes(rand::random::<u128>().to_ne_bytes()).into_uuid().hyphenated()
}
