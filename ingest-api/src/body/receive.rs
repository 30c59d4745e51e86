//! Receives a request's body within its limits on size and time, and decompresses it.

use std::future::{Ready, ready};
use std::io::{self, Read};
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE};
use actix_web::web::Data;
use actix_web::{FromRequest, HttpRequest};
use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use spillway_domain::paste::MAX_PASTE_BYTES;
use spillway_domain::settings;
use tokio::time::{Instant, timeout_at};

use crate::backpressure::{Class, LARGE_BODY_BYTES, MemoryBudget, Offloads, Reservation};
use crate::http::{BYTE_ORDER_MARK, HttpResult, Problem, app_data};

const INFLATE_STEP_BYTES: usize = 64 << 10;
/// A zstd decoder allocates whatever window a frame names. RFC 9659 limits that to 8 MiB in HTTP.
const MAX_ZSTD_WINDOW_LOG: u32 = 23;

/// The most that a route takes, once decompressed.
#[derive(Clone, Copy)]
pub struct BodyLimit {
    pub bytes: usize,
    /// The error message for a body over the limit.
    pub rule: &'static str,
    /// The class of the memory budget that the body counts against.
    pub class: Class,
}

impl BodyLimit {
    /// The limit for the few short members of a login, a key or a report.
    pub const SMALL: Self =
        Self { bytes: 16 << 10, rule: "this route's body is at most 16 KiB", class: Class::Uploads };
    /// The limit for a page's form, with room for the longest query, with each byte spelt as three.
    pub const FORM: Self = Self { bytes: 256 << 10, rule: "this form is at most 256 KiB", ..Self::SMALL };

    pub fn check(self, bytes: usize) -> HttpResult<()> {
        if bytes <= self.bytes { Ok(()) } else { Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, self.rule)) }
    }
}

pub struct Body {
    pub bytes: Bytes,
    /// The memory budget that `bytes` takes. Code that copies the bytes must grow the reservation.
    pub reservation: Reservation,
}

pub struct BodyReceiver {
    pub budget: MemoryBudget,
    pub offloads: Arc<Offloads>,
    pub settings: settings::Api,
}

/// Extracts a body that has not been read yet, so that a handler can refuse a request before it takes any memory.
pub struct RequestBody {
    pub request: HttpRequest,
    payload: Payload,
    receiver: Data<BodyReceiver>,
}

impl FromRequest for RequestBody {
    type Error = Problem;
    type Future = Ready<HttpResult<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        ready(Ok(Self { request: request.clone(), payload: payload.take(), receiver: Data::clone(app_data(request)) }))
    }
}

impl RequestBody {
    pub async fn receive(mut self, limit: BodyLimit) -> HttpResult<Body> {
        // A client that resumes an upload sends only the tail, which must not pass for the whole.
        if self.request.headers().contains_key(CONTENT_RANGE) {
            return Err(Problem::invalid("a body cannot come in parts: send all of it, with no `Content-Range`"));
        }
        let Some(coding) = Coding::of(&self.request)? else { return self.read_wire(limit).await };
        // Data that does not compress gets a little longer.
        let compressed = self.read_wire(BodyLimit { bytes: limit.bytes + limit.bytes / 64, ..limit }).await?;
        self.receiver.offloads.of(limit.class).run(move || inflate(compressed, coding, limit)).await
    }

    /// A small JSON body, whatever its content type.
    pub async fn json<T: DeserializeOwned>(self, limit: BodyLimit) -> HttpResult<T> {
        let body = self.receive(limit).await?;
        serde_json::from_slice(body.bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&body.bytes))
            .map_err(|error| Problem::invalid(format!("the body is not the JSON that this route takes: {error}")))
    }

    async fn read_wire(&mut self, limit: BodyLimit) -> HttpResult<Body> {
        let (request, BodyReceiver { budget, settings, .. }) = (&self.request, &**self.receiver);
        let declared = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        limit.check(declared.unwrap_or(0))?;
        let limit = BodyLimit { bytes: declared.unwrap_or(limit.bytes), ..limit };

        let mut buffer = Buffer { bytes: Vec::new(), reservation: budget.reserve(limit.class, request, 0)?, limit };
        let began = Instant::now();
        // When the client last showed progress, and with how many bytes.
        let (mut since, mut bytes_then) = (Instant::now(), 0);
        loop {
            // A link that is fast enough for a text is fast enough for files.
            let texts = if limit.class == Class::Uploads { buffer.bytes.len() / MAX_PASTE_BYTES } else { 0 };
            let deadline = began + settings.body_timeout.0 * (1 + texts as u32);
            match timeout_at(deadline.min(since + settings.idle_timeout.0), self.payload.next()).await {
                Ok(Some(Ok(piece))) => buffer.push(&piece)?,
                Ok(Some(Err(error))) => {
                    return Err(Problem::invalid(format!("the body did not arrive whole: {error}")));
                }
                Ok(None) => return Ok(Body { bytes: buffer.bytes.into(), reservation: buffer.reservation }),
                Err(_) => return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body arrived too slowly")),
            }
            let bytes = buffer.bytes.len();
            if bytes_then < LARGE_BODY_BYTES || (bytes - bytes_then) as u64 >= settings.least_bytes_a_window() {
                (since, bytes_then) = (Instant::now(), bytes);
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Zstd,
}

impl Coding {
    fn of(request: &HttpRequest) -> HttpResult<Option<Self>> {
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

fn inflate(compressed: Body, coding: Coding, limit: BodyLimit) -> HttpResult<Body> {
    let mut decoder = coding.decoder(&compressed.bytes).map_err(|error| coding.refusal(error))?;
    let mut buffer = Buffer { bytes: Vec::new(), reservation: compressed.reservation, limit };
    let mut step = vec![0; INFLATE_STEP_BYTES];
    loop {
        match decoder.read(&mut step) {
            Ok(0) => return Ok(Body { bytes: buffer.bytes.into(), reservation: buffer.reservation }),
            Ok(length) => buffer.push(&step[..length])?,
            Err(error) => return Err(coding.refusal(error)),
        }
    }
}

/// Grows with what has arrived, never with what was announced: a length costs a client nothing to declare.
struct Buffer {
    bytes: Vec<u8>,
    reservation: Reservation,
    limit: BodyLimit,
}

impl Buffer {
    fn push(&mut self, piece: &[u8]) -> HttpResult<()> {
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
