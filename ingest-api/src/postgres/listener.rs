//! Accepts connections on `sql.listen`, within their limits, and gives each a session.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use spillway_domain::settings::Settings;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::cancel::Cancellations;
use super::handshake;
use super::server::PostgresServer;
use super::session::Session;
use crate::backpressure::{MemoryBudget, Offloads};
use crate::limits::{ClientId, FairSlots, Slot};
use crate::sql::SqlRunner;

const LOG_IN_WITHIN: Duration = Duration::from_secs(10);
/// A pool's connection may be idle for days, so it is the kernel that finds a client which has gone.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);
/// After a failure to accept, such as a lack of descriptors.
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(100);
/// Connections past `sql.max_connections` that are kept long enough to be told so, or to cancel a query.
const SPARE_CONNECTIONS: usize = 64;

pub struct PostgresListener {
    socket: TcpListener,
    server: Arc<PostgresServer>,
}

impl PostgresListener {
    /// `None` without `sql.listen`.
    pub fn bind(
        settings: &Settings,
        runner: Arc<SqlRunner>,
        budget: MemoryBudget,
        offloads: Arc<Offloads>,
    ) -> io::Result<Option<Self>> {
        let Some(address) = settings.sql.listen else { return Ok(None) };
        let tls = handshake::tls_acceptor(&settings.sql).map_err(io::Error::other)?;
        let socket = std::net::TcpListener::bind(address).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}, `sql.listen`: {error}"))
        })?;
        socket.set_nonblocking(true)?;
        tracing::info!(address = %socket.local_addr()?, tls = tls.is_some(), "serving PostgreSQL's protocol");
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("without `sql.tls_certificate`, only clients on this machine can log in to `sql.listen`");
        }
        let (slots, spare_slots) =
            (FairSlots::new(settings.sql.max_connections.get()), FairSlots::new(SPARE_CONNECTIONS));
        let (cancellations, drain_within) = (Cancellations::default(), settings.drain_within.0);
        let server = PostgresServer { runner, budget, offloads, tls, slots, spare_slots, cancellations, drain_within };
        Ok(Some(Self { socket: TcpListener::from_std(socket)?, server: server.into() }))
    }

    /// Serves until `stop`. Then each session ends once its statement has, within `drain_within`.
    pub async fn serve(self, stop: CancellationToken) {
        let (Self { socket, server }, mut sessions) = (self, JoinSet::new());
        while let Some(accepted) = stop.run_until_cancelled(socket.accept()).await {
            while sessions.try_join_next().is_some() {}
            match accepted {
                Ok((stream, peer)) => {
                    let client = || Some(ClientId::at(Some(peer.ip().to_canonical())));
                    let slot = server.slots.take(client()).ok_or_else(|| server.spare_slots.take(client()));
                    if !matches!(slot, Err(None)) {
                        sessions.spawn(server.clone().serve_client(stream, peer, slot, stop.clone()));
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection on `sql.listen`: {error}");
                    sleep(ACCEPT_AGAIN_AFTER).await;
                }
            }
        }
        drop(socket);
        timeout(server.drain_within, async { while sessions.join_next().await.is_some() {} }).await.ok();
    }
}

impl PostgresServer {
    async fn serve_client(
        self: Arc<Self>,
        stream: TcpStream,
        peer: SocketAddr,
        slot: Result<Slot, Option<Slot>>,
        stop: CancellationToken,
    ) {
        let serving = async {
            stream.set_nodelay(true)?;
            SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
            let logging_in = timeout(LOG_IN_WITHIN, handshake::log_in(&self, stream, peer.ip(), slot.is_ok()));
            match stop.run_until_cancelled(logging_in).await.transpose()?.transpose()?.flatten() {
                Some((connection, login)) => Session::new(&self, connection, login).run(&stop).await,
                None => Ok(()),
            }
        };
        if let Err(error) = serving.await {
            tracing::debug!("a connection to `sql.listen` broke: {error}");
        }
    }
}
