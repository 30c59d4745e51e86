//! Receives a request's body within its limits on size and time, and decompresses it.

use std::io::{self, Read};

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE};
use actix_web::web::Payload;
use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use crate::budget::{Class, LARGE_BODY_BYTES, Reservation};
use crate::json::BYTE_ORDER_MARK;
use crate::node::Node;
use crate::problem::Problem;

const INFLATE_STEP_BYTES: usize = 64 << 10;
/// A zstd decoder allocates whatever window a frame names. RFC 9659 limits that to 8 MiB in HTTP.
const MAX_ZSTD_WINDOW_LOG: u32 = 23;

/// The most that a route takes, once decompressed.
#[derive(Clone, Copy)]
pub struct Limit {
    pub bytes: usize,
    /// What a client is told that sends more.
    pub rule: &'static str,
    /// Whose share of the budget it takes.
    pub class: Class,
}

impl Limit {
    /// For the few short members of a login, a key or a report.
    pub const SMALL: Self =
        Self { bytes: 16 << 10, rule: "this route's body is at most 16 KiB", class: Class::Uploads };

    pub fn check(self, bytes: usize) -> Result<(), Problem> {
        if bytes <= self.bytes { Ok(()) } else { Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, self.rule)) }
    }

    /// Data that does not compress gets a little longer.
    fn before_inflating(self) -> Self {
        Self { bytes: self.bytes + self.bytes / 64, ..self }
    }
}

pub struct Body {
    pub bytes: Bytes,
    /// Covers `bytes`. Whoever makes a copy of them grows it.
    pub reservation: Reservation,
}

pub async fn receive(node: &Node, request: &HttpRequest, payload: Payload, limit: Limit) -> Result<Body, Problem> {
    // A client that resumes an upload sends only the tail, which must not pass for the whole.
    if request.headers().contains_key(CONTENT_RANGE) {
        return Err(Problem::invalid("a body cannot come in parts: send all of it, with no `Content-Range`"));
    }
    let Some(coding) = Coding::of(request)? else { return read_wire(node, request, payload, limit).await };
    let compressed = read_wire(node, request, payload, limit.before_inflating()).await?;
    node.offloads.of(limit.class).run(move || inflate(compressed, coding, limit)).await
}

/// A small JSON body, whatever its content type.
pub async fn json<T: DeserializeOwned>(
    node: &Node,
    request: &HttpRequest,
    payload: Payload,
    limit: Limit,
) -> Result<T, Problem> {
    let body = receive(node, request, payload, limit).await?;
    serde_json::from_slice(body.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&body.bytes))
        .map_err(|error| Problem::invalid(format!("the body is not the JSON that this route takes: {error}")))
}

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Zstd,
}

impl Coding {
    fn of(request: &HttpRequest) -> Result<Option<Self>, Problem> {
        let codings = request.headers().get_all(CONTENT_ENCODING).map(|coding| coding.as_bytes().to_ascii_lowercase());
        match codings.filter(|coding| !coding.is_empty() && coding != b"identity").collect::<Vec<_>>().as_slice() {
            [] => Ok(None),
            [coding] if coding == b"gzip" || coding == b"x-gzip" => Ok(Some(Self::Gzip)),
            [coding] if coding == b"deflate" => Ok(Some(Self::Deflate)),
            [coding] if coding == b"zstd" => Ok(Some(Self::Zstd)),
            _ => Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the Content-Encoding must be one of `gzip`, `deflate` and `zstd`",
            )),
        }
    }

    fn decoder(self, compressed: &[u8]) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(compressed)),
            Self::Deflate => Box::new(ZlibDecoder::new(compressed)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(compressed)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }

    fn refusal(self, error: io::Error) -> Problem {
        let format = match self {
            Self::Gzip => "gzip",
            Self::Deflate => "deflate, in zlib's format",
            Self::Zstd => "zstd with a window of at most 8 MiB",
        };
        Problem::invalid(format!("the body is not valid {format}: {error}"))
    }
}

async fn read_wire(node: &Node, request: &HttpRequest, mut payload: Payload, limit: Limit) -> Result<Body, Problem> {
    let declared = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    limit.check(declared.unwrap_or(0))?;
    let limit = Limit { bytes: declared.unwrap_or(limit.bytes), ..limit };

    let mut buffer = Buffer { bytes: Vec::new(), reservation: node.budget.reserve(limit.class, request, 0)?, limit };
    let patience = &node.settings.api;
    let deadline = Instant::now() + patience.body_timeout.0;
    // When the client last showed progress, and with how many bytes.
    let (mut since, mut bytes_then) = (Instant::now(), 0);
    loop {
        match timeout_at(deadline.min(since + patience.idle_timeout.0), payload.next()).await {
            Ok(Some(Ok(piece))) => buffer.push(&piece)?,
            Ok(Some(Err(error))) => return Err(Problem::invalid(format!("the body did not arrive whole: {error}"))),
            Ok(None) => return Ok(buffer.into()),
            Err(_) => return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body arrived too slowly")),
        }
        let bytes = buffer.bytes.len();
        if bytes_then < LARGE_BODY_BYTES || (bytes - bytes_then) as u64 >= patience.least_bytes_a_window() {
            (since, bytes_then) = (Instant::now(), bytes);
        }
    }
}

fn inflate(compressed: Body, coding: Coding, limit: Limit) -> Result<Body, Problem> {
    let mut decoder = coding.decoder(&compressed.bytes).map_err(|error| coding.refusal(error))?;
    let mut buffer = Buffer { bytes: Vec::new(), reservation: compressed.reservation, limit };
    let mut step = vec![0; INFLATE_STEP_BYTES];
    loop {
        match decoder.read(&mut step) {
            Ok(0) => return Ok(buffer.into()),
            Ok(length) => buffer.push(&step[..length])?,
            Err(error) => return Err(coding.refusal(error)),
        }
    }
}

/// Grows with what has arrived, never with what was announced: a length costs a client nothing to declare.
struct Buffer {
    bytes: Vec<u8>,
    reservation: Reservation,
    limit: Limit,
}

impl Buffer {
    fn push(&mut self, piece: &[u8]) -> Result<(), Problem> {
        let (needed, capacity) = (self.bytes.len() + piece.len(), self.bytes.capacity());
        self.limit.check(needed)?;
        if needed > capacity {
            let grown = (capacity * 2).clamp(needed, self.limit.bytes);
            self.reservation.grow(grown - capacity)?;
            self.bytes.reserve_exact(grown - self.bytes.len());
        }
        self.bytes.extend_from_slice(piece);
        Ok(())
    }
}

impl From<Buffer> for Body {
    fn from(buffer: Buffer) -> Self {
        Self { bytes: buffer.bytes.into(), reservation: buffer.reservation }
    }
}
