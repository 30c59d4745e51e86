//! Many nodes behind HAProxy, and what their operator sees of them.

mod balancer;
mod balancing;
mod caching_proxy;
mod logging;
mod metrics;
mod node;
mod shared_cache;
mod sites;
mod visitor;

pub use self::balancer::Fleet;
