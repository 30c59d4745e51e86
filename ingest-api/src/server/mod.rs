//! Connections: how many, how patient, and how they end.

mod connection;
mod exchange;
pub mod meter;
mod request_log;

use std::io;
use std::net::TcpListener;
use std::rc::Rc;
use std::time::Duration;

use actix_web::web::Data;
use actix_web::{App, HttpServer, dev};
use socket2::SockRef;
use spillway_domain::settings;
use tokio_util::sync::CancellationToken;

use self::exchange::Exchanges;
use crate::node::Node;
use crate::{offload, routes};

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
    socket.set_tcp_user_timeout(Some(idle))?;

    let most = connection::most_connections(limits)?;
    let (threads, admission) = (offload::cores().min(most), connection::admission(&node.settings, most));
    let app = move || {
        let (role, exchanges) = (node.role, Rc::new(Exchanges::new(node.clone())));
        App::new()
            .app_data(node.clone())
            .configure(|app| routes::register(app, role))
            .wrap_fn(move |request, routes| Rc::clone(&exchanges).serve(request, routes))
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
