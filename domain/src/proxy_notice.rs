//! A node's notice that its requests come through a proxy which is not in `trusted_proxies`.

use std::net::IpAddr;
use std::time::Duration;

use crate::StoreResult;
use crate::index::{Index, Shelf, to_document};

const NAME: &str = "untrusted_proxy";
/// A node that still sees the proxy renews the notice well within this.
pub const KEEP: Duration = Duration::from_secs(60);

pub async fn publish(index: &dyn Index, proxy: IpAddr) -> StoreResult<()> {
    index.put(Shelf::Notices, NAME, &to_document(&proxy), Some(KEEP)).await
}

pub async fn load(index: &(dyn Index + 'static)) -> StoreResult<Option<IpAddr>> {
    index.read(Shelf::Notices, NAME).await
}

/// For the operator.
pub fn warning(proxy: IpAddr) -> String {
    format!(
        "requests come through a proxy at {proxy} that is not in `trusted_proxies`, so its clients share one rate limit \
         and count as one visitor: if it is yours, add it, and have it set `X-Forwarded-For`"
    )
}
