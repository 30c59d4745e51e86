//! PostgreSQL's wire protocol, read-only, on `sql.listen`. Its queries go through the same `SqlRunner` as HTTP's.
//!
//! `handshake` logs a client in, and `session` then answers its messages. pgwire only reads and writes them, since its
//! own server takes messages of a gigabyte, and does not notice a client that leaves during a query.

mod cancel;
mod command;
mod connection;
mod error;
mod handshake;
mod listener;
mod portal;
mod server;
mod session;
mod state;
mod variables;

pub use self::listener::PostgresListener;
