//! What happens to every request and its reply, whatever the route. A cached read costs only a few microseconds, so
//! this allocates nothing but the request's id.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Instant;

use actix_web::HttpMessage;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Payload, Service, ServiceRequest, ServiceResponse};
use actix_web::http::header::{CACHE_CONTROL, HeaderName, HeaderValue, TRANSFER_ENCODING, X_CONTENT_TYPE_OPTIONS};
use actix_web::http::{ConnectionType, Method};
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, stream};
use metrics::Counter;
use spillway_domain::settings;

use super::connection::ClientSocket;
use super::request_log;
use crate::backpressure::LARGE_BODY_BYTES;
use crate::http::{ProxyDetector, RouteMetrics};
use crate::pages;
use crate::routes::Readiness;

static X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
static NOSNIFF: HeaderValue = HeaderValue::from_static("nosniff");
static NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

/// The middleware's state. Each request thread has its own copy.
pub struct Middleware {
    readiness: Arc<Readiness>,
    settings: settings::Api,
    unrouted: RouteMetrics,
    sent_bytes: Counter,
    proxies: ProxyDetector,
}

impl Middleware {
    pub fn new(readiness: Arc<Readiness>, settings: settings::Api) -> Self {
        let sent_bytes = metrics::counter!("spillway_http_sent_bytes_total");
        let (unrouted, proxies) = (RouteMetrics::unrouted(), ProxyDetector::default());
        Self { readiness, settings, unrouted, sent_bytes, proxies }
    }

    pub fn serve<S>(
        self: Rc<Self>,
        mut request: ServiceRequest,
        routes: &S,
    ) -> impl Future<Output = actix_web::Result<ServiceResponse<ReplyBody>>> + use<S>
    where
        S: Service<ServiceRequest, Response = ServiceResponse, Error = actix_web::Error>,
    {
        let began = Instant::now();
        self.proxies.observe(request.request(), began);
        let chunks = request.headers().contains_key(TRANSFER_ENCODING).then(|| share_payload(&mut request));
        routes.call(request).map_ok(move |reply| {
            let reply = self.finish(reply, began);
            let counted_by = (reply.request().method() != Method::HEAD).then_some(self);
            let is_large =
                matches!(reply.response().body().size(), BodySize::Sized(bytes) if bytes >= LARGE_BODY_BYTES as u64);
            let socket = is_large.then(|| reply.request().conn_data().copied()).flatten();
            reply.map_body(|_, body| ReplyBody { body, counted_by, socket, _chunks: chunks })
        })
    }

    fn finish(&self, reply: ServiceResponse, began: Instant) -> ServiceResponse {
        let (id, took, request) = (request_log::new_request_id(), began.elapsed(), reply.request());
        let route_metrics = request.app_data::<RouteMetrics>().unwrap_or(&self.unrouted);
        route_metrics.record(request, reply.status(), took);
        request_log::write(&id, route_metrics.route(request), &reply, took);

        let mut reply = pages::error_page(reply);
        let head = reply.response_mut().head_mut();
        head.headers.insert(X_REQUEST_ID.clone(), id);
        head.headers.insert(X_CONTENT_TYPE_OPTIONS, NOSNIFF.clone());
        if !head.headers.contains_key(CACHE_CONTROL) {
            // A copy in a browser or a proxy would outlive a removal, and its reads would go uncounted.
            head.headers.insert(CACHE_CONTROL, NO_STORE.clone());
        }
        if self.readiness.is_draining.load(Relaxed) {
            // An idle connection that we closed later could swallow a request that was on its way.
            head.set_connection_type(ConnectionType::Close);
        }
        reply
    }
}

fn share_payload(request: &mut ServiceRequest) -> Rc<RefCell<Payload>> {
    let kept = Rc::new(RefCell::new(request.take_payload()));
    let shared = Rc::clone(&kept);
    let payload = stream::poll_fn(move |context| shared.borrow_mut().poll_next_unpin(context)).boxed_local();
    request.set_payload(Payload::Stream { payload });
    kept
}

/// A reply's body, counted as the connection takes it.
pub struct ReplyBody {
    body: BoxBody,
    /// `None` for HEAD, whose body actix takes and drops.
    counted_by: Option<Rc<Middleware>>,
    /// The socket to hold to `api.min_rate`, for a body that is large enough to be worth a timer.
    socket: Option<ClientSocket>,
    /// Keeps the request's chunked body alive. actix drains a dropped one with no limit on size or time, but closes
    /// the connection on one that is merely unread.
    _chunks: Option<Rc<RefCell<Payload>>>,
}

impl MessageBody for ReplyBody {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        let mut next = Pin::new(&mut self.body).poll_next(context);
        if let (Poll::Ready(Some(Ok(piece))), Some(middleware)) = (&mut next, &self.counted_by) {
            middleware.sent_bytes.increment(piece.len() as u64);
            if let Some(socket) = self.socket {
                *piece = socket.require_min_rate(std::mem::take(piece), &middleware.settings);
            }
        }
        next
    }
}
