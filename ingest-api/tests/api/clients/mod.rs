//! The dialects of other tools, and the caches between a paste and its readers.

mod forms;
mod hastebin;
mod pastebin_com;
mod revalidating;
mod shared_cache;

use crate::app::{Pasted, Reply};

/// What an upload made, in a dialect whose reply has the token in its head.
fn pasted(reply: &Reply, key: &str) -> Pasted {
    Pasted { key: key.to_owned(), token: reply.header("x-token").to_owned() }
}
