//! What clients and proxies may keep of a paste's bytes.

use actix_web::http::header::HeaderValue;
use spillway_domain::Visibility;
use spillway_domain::paste::Paste;
use spillway_domain::time::{self, Period};

/// A client may keep its own copy, but asks before each use, so a removal holds at once. A proxy keeps none: it
/// would hold the text past its erasure, and hide its readers from the statistics.
const ASK_BEFORE_REUSE: HeaderValue = HeaderValue::from_static("private, no-cache");

pub struct CacheControl {
    /// `api.proxy_cache`.
    pub in_proxies: Option<Period>,
}

impl CacheControl {
    /// `None` for a paste that nobody may keep, which is what a reply says unless it is told otherwise.
    pub fn of(&self, paste: &Paste) -> Option<HeaderValue> {
        if paste.burn || paste.visibility == Visibility::Private {
            return None;
        }
        let Some(period) = self.in_proxies.filter(|_| paste.visibility == Visibility::Public) else {
            return Some(ASK_BEFORE_REUSE);
        };
        // A proxy counts in whole seconds, so it may serve a copy for almost one more than it is given.
        let life_left = paste.expires_at.map_or(i64::MAX, |expiry| expiry.duration_since(time::now()).as_secs() - 1);
        // Browsers ignore `s-maxage`, and go on asking. `max-age=0` would say so, but then HAProxy keeps nothing.
        Some(match life_left.min(period.0.as_secs().cast_signed()) {
            seconds @ 1.. => format!("public, s-maxage={seconds}, must-revalidate").try_into().expect("it is ASCII"),
            _ => ASK_BEFORE_REUSE,
        })
    }
}
