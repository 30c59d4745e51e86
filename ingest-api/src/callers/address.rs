//! The client's address, as far as it can be believed.

use std::net::{IpAddr, SocketAddr};

use actix_web::HttpRequest;
use actix_web::http::header::{FORWARDED, HeaderName, X_FORWARDED_FOR};
use actix_web::web::Data;

use crate::node::Node;

static X_REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

/// The peer of the connection, unless that is one of `trusted_proxies`. Each proxy adds its own peer to the end of
/// `X-Forwarded-For`, so the client is the last entry that is no trusted proxy. What comes before is anyone's to forge.
pub fn address(request: &HttpRequest) -> Option<IpAddr> {
    follow_proxies(request).map(|(client, _)| client)
}

/// The [`address`], if it says that it speaks for another.
pub(super) fn untrusted_forwarder(request: &HttpRequest) -> Option<IpAddr> {
    let headers = request.headers();
    if headers.contains_key(X_FORWARDED_FOR) {
        return follow_proxies(request).and_then(|(client, names_another)| names_another.then_some(client));
    }
    (headers.contains_key(FORWARDED) || headers.contains_key(&X_REAL_IP)).then(|| address(request))?
}

/// With whether the header goes on to name someone before it.
fn follow_proxies(request: &HttpRequest) -> Option<(IpAddr, bool)> {
    let mut client = request.peer_addr()?.ip().to_canonical();
    let lines = request.headers().get_all(X_FORWARDED_FOR);
    for entry in lines.rev().flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')) {
        let proxies = &request.app_data::<Data<Node>>()?.settings.trusted_proxies;
        match parse(entry) {
            Some(named) if proxies.iter().any(|network| network.contains(&client)) => client = named,
            named => return Some((client, named.is_some_and(|named| named != client))),
        }
    }
    Some((client, false))
}

/// Some proxies add the port.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    let address = text.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}
