//! What an event may say of the request that caused it: either who the user is, or something of their browser. With
//! both, a join would put a name to what that browser read with no session.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::header::{HeaderValue, REFERER, USER_AGENT};
use spillway_domain::UserName;
use url::Url;

use crate::auth::Caller;
use crate::http::client_address;

const MAX_AGENT_BYTES: usize = 256;
const MAX_DOMAIN_BYTES: usize = 253;
const VISITOR_CHARS: usize = 32;

#[derive(Clone, Default)]
pub struct Visit {
    pub(super) user: Option<UserName>,
    account_id: Option<Arc<str>>,
    pub(super) agent: Option<Box<str>>,
    pub(super) referrer_host: Option<Box<str>>,
    /// The client's IP address, which leaves this file only as a salted hash.
    address: Option<IpAddr>,
}

impl Visit {
    pub fn new(request: &HttpRequest, caller: Option<&Caller>) -> Self {
        if let Some(Caller { id, name, .. }) = caller {
            return Self { user: Some(name.clone()), account_id: Some(id.clone()), ..Self::default() };
        }
        Self {
            agent: request.headers().get(USER_AGENT).map(agent),
            referrer_host: request.headers().get(REFERER).and_then(domain_name),
            address: client_address(request),
            ..Self::default()
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        [&self.agent, &self.referrer_host].into_iter().flatten().map(|text| text.len()).sum()
    }

    /// A hash that is the same for one user, or one address and agent, on every node, for as long as the salt lasts.
    pub(super) fn visitor(&self, salt: &[u8; 32]) -> Visitor {
        if let Some(id) = &self.account_id {
            let mut visitor = digits(blake3::keyed_hash(salt, id.as_bytes()));
            visitor[0] = b'u';
            return visitor;
        }
        let address = match self.address {
            Some(IpAddr::V4(address)) => address.to_ipv6_mapped(),
            Some(IpAddr::V6(address)) => address,
            None => Ipv6Addr::UNSPECIFIED,
        };
        let mut hasher = blake3::Hasher::new_keyed(salt);
        hasher.update(&address.octets()).update(self.agent.as_deref().unwrap_or_default().as_bytes());
        digits(hasher.finalize())
    }
}

/// A visitor's hash, in hexadecimal. For a logged-in user, a `u` replaces the first digit.
pub(super) type Visitor = [u8; VISITOR_CHARS];

fn digits(hash: blake3::Hash) -> Visitor {
    let mut digits = [0; VISITOR_CHARS];
    hex::encode_to_slice(&hash.as_bytes()[..VISITOR_CHARS / 2], &mut digits).expect("two digits for each byte");
    digits
}

fn agent(header: &HeaderValue) -> Box<str> {
    let text = String::from_utf8_lossy(header.as_bytes());
    text[..text.floor_char_boundary(MAX_AGENT_BYTES)].into()
}

/// Keeps only the referrer's domain name: the path may hold a paste's key, and an IP may be the visitor's own. `Url`
/// tells an IP from a name only for the web's schemes.
fn domain_name(referrer: &HeaderValue) -> Option<Box<str>> {
    let url = Url::parse(str::from_utf8(referrer.as_bytes()).ok()?).ok()?;
    let name = url.domain().filter(|name| matches!(url.scheme(), "http" | "https") && name.len() <= MAX_DOMAIN_BYTES);
    name.map(Box::from)
}
