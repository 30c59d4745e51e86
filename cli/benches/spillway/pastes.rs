//! The pastes that the benchmarks upload.

use futures::{StreamExt, stream};

use crate::support::Client;

pub const PASTE_BYTES: usize = 4096;
pub const READS: &str = "events WHERE kind = 'read'";
const UPLOADS_AT_ONCE: usize = 64;

/// Source code, so that a peer which compresses gains what it would in use. No two are the same.
pub fn text(number: usize) -> String {
    let source = include_str!("../../../analytics/src/transform/query.rs").chars().filter(char::is_ascii);
    format!("// {number}\n").chars().chain(source.cycle()).take(PASTE_BYTES).collect()
}

/// Makes this many pastes through `upload`, and returns the paths that it gives for them, in order.
pub async fn fill(count: usize, upload: impl AsyncFn(String) -> String) -> Vec<String> {
    stream::iter(0..count).map(|number| upload(text(number))).buffered(UPLOADS_AT_ONCE).collect().await
}

pub async fn fill_spillway(node: &Client, count: usize, options: &str) -> Vec<String> {
    fill(count, async |text| format!("/raw/{}", node.upload_with(options, text).await.key)).await
}
