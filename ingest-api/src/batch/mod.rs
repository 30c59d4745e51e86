//! Posted batches of events and log lines, in our own JSON, Segment's or OTLP. Each item becomes one record: its own, or
//! a reject with the cause.

mod batch_id;
mod event;
mod items;
mod log_line;
pub mod otlp;
mod plain_text;
mod records;
pub mod segment;
mod timestamp;
mod writer;

use self::batch_id::BatchSource;
pub use self::event::{PasteIds, accept_events};
use self::items::Item;
pub use self::log_line::accept_log_lines;
pub use self::records::BatchReport;
use self::records::ItemEncoder;
use self::writer::Accepted;
pub use self::writer::BatchWriter;
