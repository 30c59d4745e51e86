//! The dialects of other tools, and the caches between a paste and its readers.

mod forms;
mod hastebin;
mod pastebin_com;
mod privatebin;
mod revalidating;
mod shared_cache;

use crate::app::{Reply, TestPaste};

/// What an upload made, in a dialect whose reply has the token in its head.
fn pasted(reply: &Reply, key: &str) -> TestPaste {
    TestPaste { key: key.to_owned(), token: reply.header("x-token").to_owned() }
}
