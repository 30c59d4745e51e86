//! The HTTP server: its limits on connections, its timeouts and its graceful shutdown.

mod connection;
mod middleware;
mod request_log;

use std::io;
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_web::web::ServiceConfig;
use actix_web::{App, HttpServer, dev};
use socket2::SockRef;
use spillway_domain::settings::Settings;
use tokio_util::sync::CancellationToken;

use self::middleware::Middleware;
use crate::backpressure::cores;
use crate::routes::Readiness;

/// Connections that may wait to be accepted.
const BACKLOG: i32 = 1024;

pub fn start(
    listener: TcpListener,
    app: impl Fn(&mut ServiceConfig) + Clone + Send + 'static,
    readiness: Arc<Readiness>,
    settings: &Settings,
    stop: CancellationToken,
) -> io::Result<impl Future<Output = io::Result<()>>> {
    let (idle, drain, api) = (settings.api.idle_timeout.0, settings.drain_within.0, settings.api.clone());
    // The last quarter of the drain is kept for the events of the last requests.
    let finish_within = drain - drain / 4;
    let socket = SockRef::from(&listener);
    socket.listen(BACKLOG)?;
    // actix waits for ever on a client that stops reading its reply. Accepted sockets inherit this limit.
    socket.set_tcp_user_timeout(Some(idle))?;

    let most = connection::most_connections(&api)?;
    let (threads, admission) = (cores().min(most), connection::admission(settings, most));
    let app = move || {
        let middleware = Rc::new(Middleware::new(readiness.clone(), api.clone()));
        App::new().configure(&app).wrap_fn(move |request, routes| Rc::clone(&middleware).serve(request, routes))
    };
    let running = HttpServer::new(app)
        .workers(threads)
        .max_connections(most / threads)
        .on_connect(admission)
        .keep_alive(idle)
        .client_request_timeout(idle)
        // After an early refusal the rest of the body is discarded for this long. Closing at once would reset the
        // connection, and the client would never see why.
        .client_disconnect_timeout(idle)
        .shutdown_timeout(finish_within.as_secs())
        .disable_signals()
        .listen(listener)?
        .run();
    Ok(run_until(running, stop, finish_within))
}

async fn run_until(mut server: dev::Server, stop: CancellationToken, finish_within: Duration) -> io::Result<()> {
    if let Some(outcome) = stop.run_until_cancelled(&mut server).await {
        return outcome;
    }
    let stopped = futures::future::join(server.handle().stop(true), server);
    // actix counts its own limit in whole seconds, so it may cut the last connections a moment after ours.
    let Ok(((), outcome)) = tokio::time::timeout(finish_within, stopped).await else {
        tracing::warn!("some requests did not finish within `drain_within`");
        return Ok(());
    };
    outcome
}
