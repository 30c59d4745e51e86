//! One cache's hits and misses. The counters are looked up once, since every read touches one.

use metrics::{Counter, counter};

pub struct CacheMetrics {
    hits: Counter,
    misses: Counter,
}

impl CacheMetrics {
    pub fn new(cache: &'static str) -> Self {
        let requests =
            |outcome: &'static str| counter!("spillway_cache_requests_total", "cache" => cache, "outcome" => outcome);
        Self { hits: requests("hit"), misses: requests("miss") }
    }

    pub fn count<T>(&self, found: Option<T>) -> Option<T> {
        if found.is_some() { &self.hits } else { &self.misses }.increment(1);
        found
    }
}
