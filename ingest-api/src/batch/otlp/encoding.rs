//! What OTLP's two encodings each have to do.

use super::line::{Attributes, Line};
use crate::http::HttpResult;

/// The messages that hold the records: a request has resources, and a resource has scopes.
#[derive(Clone, Copy)]
pub enum Level {
    Request,
    Resource,
    Scope,
}

pub type Children<'a> = Box<dyn Iterator<Item = &'a [u8]> + 'a>;

/// One of OTLP's two encodings.
pub trait Encoding: Sync {
    fn media_type(&self) -> &'static str;

    /// An `ExportLogsServiceResponse`, with the number of rejected records and a message if there are any.
    fn response(&self, partial_success: Option<(usize, String)>) -> Vec<u8>;

    /// The `Status` of a refusal.
    fn status(&self, message: &str) -> Vec<u8>;
}

pub trait Decoder {
    /// A message's resource or scope, and the messages within it. None of them is decoded yet.
    fn open(level: Level, message: &[u8]) -> HttpResult<(Option<&[u8]>, Children<'_>)>;

    /// The attributes of a resource or a scope, with a scope's name and version.
    fn attributes(level: Level, header: &[u8]) -> HttpResult<Attributes>;

    fn line(record: &[u8]) -> HttpResult<Line>;
}
