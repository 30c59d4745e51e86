//! Limits on connections: how many one client holds, and how slowly it may take a reply.

use std::any::Any;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use actix_web::dev::Extensions;
use actix_web::rt::net::TcpStream;
use bytes::Bytes;
use nix::libc;
use nix::sys::resource::{Resource, getrlimit};
use socket2::{SockRef, Socket};
use spillway_domain::settings::{self, Settings};
use tokio_util::task::AbortOnDropHandle;

use crate::backpressure::with_guard;
use crate::http::TrustedProxies;
use crate::limits::{ClientId, FairSlots};

const TOO_MANY: &str = "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
                        content-type: text/plain; charset=utf-8\r\n\r\nyour address has as many connections as it may\n";

/// The connection limit: at most half of the file descriptors, since the other half is kept for the stores.
pub fn most_connections(settings: &settings::Api) -> io::Result<usize> {
    let (descriptors, wanted) = (getrlimit(Resource::RLIMIT_NOFILE)?.0, settings.max_connections.get());
    let most = wanted.min(usize::try_from(descriptors / 2).unwrap_or(usize::MAX));
    if most < wanted {
        tracing::info!("taking {most} connections at most, since `ulimit -n` is {descriptors}");
    }
    Ok(most)
}

/// Gives a connection a slot and a [`ClientSocket`], or refuses it at once: even an idle one holds a descriptor.
pub fn admission(settings: &Settings, most: usize) -> impl Fn(&dyn Any, &mut Extensions) + Send + Sync + use<> {
    let (slots, proxies) = (FairSlots::new(most + 1), TrustedProxies(settings.trusted_proxies.clone()));
    move |connection, data| {
        let Some(stream) = connection.downcast_ref::<TcpStream>() else { return };
        let address = stream.peer_addr().ok().map(|peer| peer.ip().to_canonical());
        let is_proxy = address.is_some_and(|address| proxies.contains(address));
        match slots.take((!is_proxy).then(|| ClientId::at(address))) {
            Some(slot) => {
                data.insert(slot);
                data.insert(ClientSocket(stream.as_raw_fd()));
            }
            None => refuse(&SockRef::from(stream)),
        }
    }
}

/// Answers 503 and hangs up. A step fails only if the client has gone.
fn refuse(mut socket: &Socket) {
    metrics::counter!("spillway_connections_refused_total").increment(1);
    socket.send(TOO_MANY.as_bytes()).ok();
    socket.shutdown(Shutdown::Both).ok();
    // Discards any request already received, which must not run with nobody to answer. No more can arrive.
    io::copy(&mut socket, &mut io::sink()).ok();
}

#[derive(Clone, Copy)]
pub struct ClientSocket(RawFd);

impl ClientSocket {
    /// Wraps a reply so that the connection is reset if its client reads the reply more slowly than `api.min_rate`.
    pub fn require_min_rate(self, reply: Bytes, settings: &settings::Api) -> Bytes {
        let (window, least) = (settings.idle_timeout.0, settings.least_bytes_a_window());
        with_guard(reply, AbortOnDropHandle::new(actix_web::rt::spawn(self.enforce(window, least))))
    }

    #[allow(unsafe_code)]
    async fn enforce(self, window: Duration, least_bytes: u64) {
        // SAFETY: this task is on the connection's thread, and is aborted when the connection drops the reply.
        let socket = unsafe { BorrowedFd::borrow_raw(self.0) };
        let Some(mut before) = bytes_acknowledged(socket) else { return };
        loop {
            tokio::time::sleep(window).await;
            match bytes_acknowledged(socket) {
                Some(now) if now - before >= least_bytes => before = now,
                _ => break,
            }
        }
        let socket = SockRef::from(&socket);
        socket.set_linger(Some(Duration::ZERO)).and(socket.shutdown(Shutdown::Both)).ok();
    }
}

/// The bytes that the client has acknowledged; `None` on a kernel that does not count them.
#[allow(unsafe_code)]
fn bytes_acknowledged(socket: BorrowedFd) -> Option<u64> {
    // SAFETY: the structure is all numbers, and the kernel writes no more of it than `length`.
    let info = unsafe {
        let (mut info, mut length) =
            (std::mem::zeroed::<libc::tcp_info>(), size_of::<libc::tcp_info>() as libc::socklen_t);
        let target = (&raw mut info).cast();
        (libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, target, &raw mut length) == 0)
            .then_some(info)
    };
    info.filter(|info| info.tcpi_segs_out > 0).map(|info| info.tcpi_bytes_acked)
}
