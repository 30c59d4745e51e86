//! A client's socket: reads whole messages of a bounded size, and buffers the replies.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use pgwire::messages::response::ErrorResponse;
use pgwire::messages::startup::{GssEncRequest, SslRequest};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage as Request, ProtocolVersion};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::error::{OVER_LIMIT, PROTOCOL_VIOLATION, SqlError};

/// Room for the longest query, or for its parameters.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// Before a client has logged in.
const MAX_STARTUP_BYTES: usize = 10_000;
/// Replies wait for a `Sync` or a `Flush` until there is this much of them.
const BUFFERED_BYTES: usize = 64 << 10;
/// How long a client may leave rows unread, since they count against the node's memory.
pub const READ_ROWS_WITHIN: Duration = Duration::from_secs(10 * 60);

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Messages have no type yet.
    Startup,
    Password,
    LoggedIn,
}

pub struct Connection {
    stream: Box<dyn Stream>,
    input: BytesMut,
    output: BytesMut,
}

impl Connection {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static) -> Self {
        Self { stream: Box::new(stream), input: BytesMut::new(), output: BytesMut::new() }
    }

    /// Anything that was read before the handshake is dropped, since anyone on the way may have written it.
    pub async fn start_tls(self, tls: &TlsAcceptor) -> io::Result<Self> {
        tls.accept(self.stream).await.map(Self::new)
    }

    /// `None` once the client has gone, or has been told why its message ends the connection. Safe to cancel.
    pub async fn receive(&mut self, phase: Phase) -> io::Result<Option<Request>> {
        let type_bytes = usize::from(phase != Phase::Startup);
        let limit = if phase == Phase::LoggedIn { MAX_MESSAGE_BYTES } else { MAX_STARTUP_BYTES };
        loop {
            let length =
                self.input.get(type_bytes..).and_then(|mut rest| rest.try_get_u32().ok()).map(|it| it as usize);
            let refusal = match length {
                Some(length) if length > limit => {
                    SqlError::new(OVER_LIMIT, format!("a message is at most {limit} bytes"))
                }
                Some(length) if self.input.len() >= type_bytes + length => {
                    match decode(self.input.split_to(type_bytes + length), phase) {
                        Some(request) => return Ok(Some(request)),
                        None => SqlError::new(PROTOCOL_VIOLATION, "this is no message of PostgreSQL's protocol 3"),
                    }
                }
                _ if self.stream.read_buf(&mut self.input).await? == 0 => return Ok(None),
                _ => continue,
            };
            return self.end_with(&refusal).await.map(|()| None);
        }
    }

    /// Returns only once the client has gone. What it sends meanwhile is kept for [`Self::receive`].
    pub async fn closed(&mut self) {
        while self.input.len() < MAX_MESSAGE_BYTES {
            if !matches!(self.stream.read_buf(&mut self.input).await, Ok(1..)) {
                return;
            }
        }
        std::future::pending().await
    }

    pub fn send(&mut self, message: impl Message) {
        // Only a message over the protocol's own limit fails, and it has then written its type alone.
        let start = self.output.len();
        if message.encode(&mut self.output).is_err() {
            self.output.truncate(start);
            let error = SqlError::new(OVER_LIMIT, "the reply is too large for PostgreSQL's protocol");
            self.send(ErrorResponse::new(error.fields("ERROR")));
        }
    }

    /// For bytes that are messages already.
    pub async fn send_bytes(&mut self, bytes: Bytes) -> io::Result<()> {
        if bytes.len() < BUFFERED_BYTES {
            self.output.extend_from_slice(&bytes);
            return Ok(());
        }
        self.write(bytes).await
    }

    pub async fn flush_if_full(&mut self) -> io::Result<()> {
        if self.output.len() < BUFFERED_BYTES { Ok(()) } else { self.flush().await }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.write(Bytes::new()).await
    }

    pub async fn end_with(&mut self, error: &SqlError) -> io::Result<()> {
        self.send(ErrorResponse::new(error.fields("FATAL")));
        self.flush().await?;
        self.stream.shutdown().await
    }

    async fn write(&mut self, more: Bytes) -> io::Result<()> {
        let writing = async {
            self.stream.write_all_buf(&mut self.output.split().chain(more)).await?;
            self.stream.flush().await
        };
        timeout(READ_ROWS_WITHIN, writing).await?
    }
}

fn decode(mut message: BytesMut, phase: Phase) -> Option<Request> {
    let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    context.awaiting_frontend_startup = phase == Phase::Startup;
    context.awaiting_frontend_ssl = phase == Phase::Startup
        && (SslRequest::is_ssl_request_packet(&message) || GssEncRequest::is_gss_enc_request_packet(&message));
    // pgwire panics on a message that is shorter than its own fields say.
    catch_unwind(AssertUnwindSafe(|| Request::decode(&mut message, &context))).ok()?.ok()?
}
