//! The client's IP address, through `trusted_proxies`.

use std::net::{IpAddr, SocketAddr};

use actix_web::HttpRequest;
use actix_web::http::header::{FORWARDED, HeaderName, X_FORWARDED_FOR};
use ipnet::IpNet;

use super::app_data;

static X_REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

pub struct TrustedProxies(pub Vec<IpNet>);

impl TrustedProxies {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&address))
    }
}

/// The peer of the connection, unless that is one of `trusted_proxies`. Each proxy appends its own peer to
/// `X-Forwarded-For`, so the client is the last entry that is not a trusted proxy. Anyone can forge earlier entries.
pub fn client_address(request: &HttpRequest) -> Option<IpAddr> {
    follow_proxies(request).map(|(client, _)| client)
}

/// The [`client_address`], if its headers say that it is forwarding for another client.
pub(super) fn untrusted_forwarder(request: &HttpRequest) -> Option<IpAddr> {
    let headers = request.headers();
    if headers.contains_key(X_FORWARDED_FOR) {
        return follow_proxies(request).and_then(|(client, names_another)| names_another.then_some(client));
    }
    (headers.contains_key(FORWARDED) || headers.contains_key(&X_REAL_IP)).then(|| client_address(request))?
}

/// The client's address, and whether `X-Forwarded-For` names another address before it.
fn follow_proxies(request: &HttpRequest) -> Option<(IpAddr, bool)> {
    let mut client = request.peer_addr()?.ip().to_canonical();
    let lines = request.headers().get_all(X_FORWARDED_FOR);
    for entry in lines.rev().flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')) {
        match parse(entry) {
            Some(named) if app_data::<TrustedProxies>(request).contains(client) => client = named,
            named => return Some((client, named.is_some_and(|named| named != client))),
        }
    }
    Some((client, false))
}

/// Parses an entry of `X-Forwarded-For`, to which some proxies add the port.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    let address = text.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;
    use actix_web::web::Data;

    use super::*;

    #[test]
    fn the_client_is_the_last_address_that_is_no_trusted_proxy() {
        for (peer, forwarded_for, client) in [
            ("192.0.2.1:1", "192.0.2.9", "192.0.2.1"),
            ("10.0.0.1:1", "192.0.2.8, 192.0.2.9:4711, 10.0.0.2", "192.0.2.9"),
            ("10.0.0.1:1", "192.0.2.8, nonsense", "10.0.0.1"),
        ] {
            let proxies = Data::new(TrustedProxies(vec!["10.0.0.0/8".parse().unwrap()]));
            let request = TestRequest::default().app_data(proxies).peer_addr(peer.parse().unwrap());
            let request = request.insert_header((X_FORWARDED_FOR, forwarded_for)).to_http_request();
            assert_eq!(client_address(&request), client.parse().ok(), "{forwarded_for}");
        }
    }
}
