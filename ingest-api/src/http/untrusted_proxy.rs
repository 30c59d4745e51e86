//! Notices a proxy that is not in `trusted_proxies`. Anyone can send `X-Forwarded-For`, so the header counts only if it
//! comes from a private address, or with most requests.

use std::cell::Cell;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use parking_lot::Mutex;
use spillway_domain::StoreResult;
use spillway_domain::notices::untrusted_proxy::{self, UNTRUSTED_PROXY};
use spillway_domain::stores::index::Index;
use tokio::sync::Notify;

use super::app_data;
use super::client_address::untrusted_forwarder;

/// How many requests are counted before deciding whether most of them are forwarded.
const WINDOW: u32 = 200;
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// How long a sighting is reported: the proxy skews that whole day's count of visitors.
const SEEN_TTL: Duration = Duration::from_secs(24 * 60 * 60);

/// The untrusted proxy that this node saw last.
#[derive(Default)]
pub struct UntrustedProxy {
    seen: Mutex<Option<(IpAddr, Instant)>>,
    first_seen: Notify,
}

impl UntrustedProxy {
    /// The proxy that this node or any other has seen.
    pub async fn find(&self, index: &dyn Index) -> StoreResult<Option<IpAddr>> {
        match self.recent() {
            None => UNTRUSTED_PROXY.get(index).await,
            own => Ok(own),
        }
    }

    pub async fn keep_publishing(&self, index: &dyn Index) {
        loop {
            self.first_seen.notified().await;
            self.recent().inspect(|&proxy| tracing::warn!("{}", untrusted_proxy::warning(proxy)));
            while let Some(proxy) = self.recent() {
                if let Err(error) = UNTRUSTED_PROXY.put(index, Some(&proxy), untrusted_proxy::TTL).await {
                    tracing::debug!("cannot tell `status` of the proxy: {error}");
                }
                tokio::time::sleep(untrusted_proxy::TTL / 3).await;
            }
        }
    }

    fn recent(&self) -> Option<IpAddr> {
        self.seen.lock().filter(|(_, at)| at.elapsed() < SEEN_TTL).map(|(proxy, _)| proxy)
    }
}

/// Counts the forwarded requests of one request thread.
#[derive(Default)]
pub struct ProxyDetector {
    requests: Cell<u32>,
    forwarded: Cell<u32>,
    reported: Cell<Option<Instant>>,
}

impl ProxyDetector {
    pub fn observe(&self, request: &HttpRequest, now: Instant) {
        if self.requests.replace(self.requests.get() + 1) == WINDOW {
            self.requests.set(1);
            self.forwarded.set(0);
        }
        let Some(proxy) = untrusted_forwarder(request) else { return };
        self.forwarded.set(self.forwarded.get() + 1);
        let is_believed = is_private(proxy) || self.forwarded.get() > WINDOW / 2;
        if is_believed && self.reported.get().is_none_or(|at| now > at + REPORT_EVERY) {
            self.reported.set(Some(now));
            let shared = app_data::<UntrustedProxy>(request);
            *shared.seen.lock() = Some((proxy, now));
            shared.first_seen.notify_one();
        }
    }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private() || address.is_loopback() || address.is_link_local(),
        IpAddr::V6(address) => address.is_unique_local() || address.is_loopback() || address.is_unicast_link_local(),
    }
}
