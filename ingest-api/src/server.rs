//! Connections: how many, how patient, what every reply carries, and how they end.

use std::cell::RefCell;
use std::io;
use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{self, Payload, Service, ServiceRequest, ServiceResponse};
use actix_web::http::header::{CACHE_CONTROL, HeaderValue, TRANSFER_ENCODING, X_CONTENT_TYPE_OPTIONS};
use actix_web::web::Data;
use actix_web::{App, HttpMessage, HttpServer};
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, stream};
use socket2::SockRef;
use spillway_domain::settings;
use tokio_util::sync::CancellationToken;

use crate::node::Node;
use crate::routes;

/// Connections that may wait to be accepted.
const BACKLOG: i32 = 1024;

pub struct Server {
    running: dev::Server,
    finish_within: Duration,
}

pub fn start(
    listener: TcpListener,
    node: Data<Node>,
    limits: &settings::Api,
    finish_within: Duration,
) -> io::Result<Server> {
    let idle = limits.idle_timeout.0;
    let socket = SockRef::from(&listener);
    socket.listen(BACKLOG)?;
    // actix waits for ever on a client that stops reading its reply. Accepted sockets inherit this limit.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(idle))?;

    let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN).min(limits.max_connections).get();
    let app = move || {
        let role = node.role;
        App::new().app_data(node.clone()).configure(|app| routes::register(app, role)).wrap_fn(every_request)
    };
    let running = HttpServer::new(app)
        .workers(threads)
        .max_connections(limits.max_connections.get() / threads)
        .keep_alive(idle)
        .client_request_timeout(idle)
        // After an early refusal the rest of the body is discarded for this long. Closing at once would reset the
        // connection, and the client would never see why.
        .client_disconnect_timeout(idle)
        .shutdown_timeout(finish_within.as_secs())
        .disable_signals()
        .listen(listener)?
        .run();
    Ok(Server { running, finish_within })
}

impl Server {
    pub async fn run_until(mut self, stop: &CancellationToken) -> io::Result<()> {
        if let Some(outcome) = stop.run_until_cancelled(&mut self.running).await {
            return outcome;
        }
        let stopped = futures::future::join(self.running.handle().stop(true), self.running);
        // actix counts its own limit in whole seconds, so it may cut the last connections a moment after ours.
        let Ok(((), outcome)) = tokio::time::timeout(self.finish_within, stopped).await else {
            tracing::warn!("some requests did not finish within `drain_within`");
            return Ok(());
        };
        outcome
    }
}

fn every_request<S>(
    mut request: ServiceRequest,
    routes: &S,
) -> impl Future<Output = actix_web::Result<ServiceResponse>> + use<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse, Error = actix_web::Error>,
{
    let chunks = request.headers().contains_key(TRANSFER_ENCODING).then(|| share_payload(&mut request));
    routes.call(request).map_ok(|mut reply| {
        let headers = reply.headers_mut();
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        // A copy in a browser or a proxy would outlive a removal, and its reads would go uncounted.
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        match chunks {
            Some(_chunks) => reply.map_body(|_, body| BoxBody::new(KeepingChunks { body, _chunks })),
            None => reply,
        }
    })
}

fn share_payload(request: &mut ServiceRequest) -> Rc<RefCell<Payload>> {
    let kept = Rc::new(RefCell::new(request.take_payload()));
    let shared = Rc::clone(&kept);
    let payload = stream::poll_fn(move |context| shared.borrow_mut().poll_next_unpin(context)).boxed_local();
    request.set_payload(Payload::Stream { payload });
    kept
}

/// A reply that keeps its request's chunked body alive. actix drains a dropped one with no limit on size or time,
/// but closes the connection on one that is merely unread.
struct KeepingChunks {
    body: BoxBody,
    _chunks: Rc<RefCell<Payload>>,
}

impl MessageBody for KeepingChunks {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(context)
    }
}
