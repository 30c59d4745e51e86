//! Posted batches of events and log lines. Each item becomes one record: its own, or a reject with the cause.

mod batch_id;
mod event;
mod items;
mod log_line;
mod plain_text;
mod timestamp;
mod writer;

use bytes::Bytes;
use spillway_domain::stores::log::Topic;

use self::batch_id::BatchSource;
pub use self::event::{EventEncoder, PasteIds};
use self::items::Item;
pub use self::log_line::LogLineEncoder;
pub use self::writer::{BatchReport, BatchWriter};
use crate::http::HttpResult;

/// Makes one topic's records. It runs off the request threads.
pub trait ItemEncoder: Send + 'static {
    const TOPIC: Topic;

    /// A 400 rejects this item, and any other problem refuses the batch.
    fn encode(&mut self, json: &[u8], source: &BatchSource, index: usize) -> HttpResult<Bytes>;

    /// What `rejected` may show of an item.
    fn show(item: &Item) -> Option<String>;
}
