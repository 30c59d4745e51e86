//! The server's own events: reads, impressions and visits. A request drops one into a bounded buffer and goes on;
//! hashing, encoding and appending happen in [`send`]. A delete must not be lost, so it takes the outbox instead.

mod buffer;
mod salt;
mod sender;
mod spill;
mod traffic;
mod visit;

pub use self::buffer::{EventBuffer, new_event_id};
pub use self::sender::send;
pub use self::visit::Visit;
