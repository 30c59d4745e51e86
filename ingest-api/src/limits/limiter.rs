//! One rate limit, with an allowance for each client, in bounded memory.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use governor::clock::MonotonicClock;
use governor::middleware::StateInformationMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use spillway_domain::UserName;
use spillway_domain::settings::Rate;

use crate::http::{HttpResult, Problem, client_address};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ClientId {
    Network(Option<IpAddr>),
    User(UserName),
}

impl ClientId {
    pub fn of(request: &HttpRequest) -> Self {
        Self::at(client_address(request))
    }

    /// An IPv6 client is identified by its /64, since a host with one address controls the whole prefix.
    pub fn at(address: Option<IpAddr>) -> Self {
        Self::Network(address.map(|address| match address {
            IpAddr::V4(_) => address,
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        }))
    }
}

pub struct Limiter {
    /// The name of the limit's setting, under `limits`.
    name: &'static str,
    rate: Rate,
    quota: Quota,
    allowances: Cache<ClientId, Arc<Allowance>>,
    started: Instant,
    /// The latest of all `spent_until`. Past it, [`Limiter::peek`] need not look anyone up.
    any_spent_until: AtomicU64,
}

struct Allowance {
    limiter: RateLimiter<NotKeyed, InMemoryState, MonotonicClock, StateInformationMiddleware>,
    /// Nanoseconds after `started`. governor cannot say whether anything is left without taking it.
    spent_until: AtomicU64,
}

impl Limiter {
    pub fn new(name: &'static str, rate: Rate, max_clients: usize) -> Self {
        let interval = (rate.per.0 / rate.count.get()).max(Duration::from_nanos(1));
        let quota = Quota::with_period(interval).expect("the interval is above zero").allow_burst(rate.count);
        // A client that has been quiet for a whole period has its whole allowance, like one that was never seen.
        let allowances = Cache::builder()
            .max_capacity(max_clients as u64)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(rate.per.0)
            .build();
        Self { name, rate, quota, allowances, started: Instant::now(), any_spent_until: AtomicU64::new(0) }
    }

    /// Takes one from the client's allowance.
    pub fn take(&self, client: ClientId) -> HttpResult<()> {
        let allowance = self.allowances.get_with(client, || {
            let limiter = RateLimiter::direct_with_clock(self.quota, MonotonicClock).with_middleware();
            Arc::new(Allowance { limiter, spent_until: AtomicU64::new(0) })
        });
        let left = allowance.limiter.check().map_err(|no| self.refusal(no.wait_time_from(Instant::now())))?;
        if left.remaining_burst_capacity() == 0 {
            let until = (self.started.elapsed() + self.quota.replenish_interval()).as_nanos() as u64;
            allowance.spent_until.fetch_max(until, SeqCst);
            self.any_spent_until.fetch_max(until, SeqCst);
        }
        Ok(())
    }

    /// Fails if any of `clients` has spent its allowance. Takes nothing from the allowances.
    pub fn peek<C: IntoIterator<Item = ClientId>>(&self, clients: impl FnOnce() -> C) -> HttpResult<()> {
        let latest = self.any_spent_until.load(SeqCst);
        if latest == 0 {
            return Ok(());
        }
        let now = self.started.elapsed().as_nanos() as u64;
        if latest <= now {
            return Ok(());
        }
        let allowances = clients().into_iter().filter_map(|client| self.allowances.get(&client));
        match allowances.map(|allowance| allowance.spent_until.load(SeqCst)).max() {
            Some(until) if until > now => Err(self.refusal(Duration::from_nanos(until - now))),
            _ => Ok(()),
        }
    }

    fn refusal(&self, wait: Duration) -> Problem {
        metrics::counter!("spillway_rate_limited_total", "limit" => self.name).increment(1);
        let Self { name, rate: Rate { count, per }, .. } = self;
        let what = name.replace('_', " ");
        Problem::too_many(format!("too many {what}: this server takes {count} in {per}, so try again later"), wait)
    }
}
