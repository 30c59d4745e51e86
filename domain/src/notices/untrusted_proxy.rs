//! A node's notice that its requests come through a proxy which is not in `trusted_proxies`.

use std::net::IpAddr;
use std::time::Duration;

use crate::stores::documents::Document;
use crate::stores::index::Collection;

pub const UNTRUSTED_PROXY: Document<IpAddr> = Document::new(Collection::Notices, "untrusted_proxy");
/// A node that still sees the proxy renews the notice well within this.
pub const TTL: Duration = Duration::from_secs(60);

/// What the operator is told.
pub fn warning(proxy: IpAddr) -> String {
    format!(
        "requests come through a proxy at {proxy} that is not in `trusted_proxies`, so its clients share one rate limit \
         and count as one visitor: if it is yours, add it, and have it set `X-Forwarded-For`"
    )
}
