//! The client's address, as far as it can be believed.

use std::net::{IpAddr, SocketAddr};

use actix_web::HttpRequest;
use actix_web::http::header::X_FORWARDED_FOR;
use actix_web::web::Data;

use crate::node::Node;

/// The peer of the connection, unless that is one of `trusted_proxies`. Each proxy adds its own peer to the end of
/// `X-Forwarded-For`, so the client is the last entry that is no trusted proxy. What comes before is anyone's to forge.
pub fn address(request: &HttpRequest) -> Option<IpAddr> {
    let mut client = request.peer_addr()?.ip().to_canonical();
    let lines = request.headers().get_all(X_FORWARDED_FOR);
    for entry in lines.rev().flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')) {
        let proxies = &request.app_data::<Data<Node>>()?.settings.trusted_proxies;
        match parse(entry) {
            Some(named) if proxies.iter().any(|network| network.contains(&client)) => client = named,
            _ => break,
        }
    }
    Some(client)
}

/// Some proxies add the port.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    let address = text.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}
