//! What an API node takes, and from whom.

use std::num::NonZeroUsize;

use bytesize::ByteSize;

use super::{DAY, count};
use crate::time::{Lifetime, Period};

sections! {
    Api {
        /// Request bodies held at once, inflated ones included. Past it a request gets 503.
        inflight_bytes: ByteSize = ByteSize::mib(128),
        /// The process cache of bodies.
        cache_bytes: ByteSize = ByteSize::mib(64),
        /// The server's own events that wait for the log. Past it they are dropped and counted.
        event_buffer_bytes: ByteSize = ByteSize::mib(32),
        max_connections: NonZeroUsize = count(10_000),
        /// How long a client may stay idle, or take over a request's head or between two pieces of its body.
        idle_timeout: Period = Period::seconds(10),
        /// How long a client may take over a whole body.
        body_timeout: Period = Period::seconds(60),
    }

    Auth {
        anonymous_pastes: bool = true,
    }

    Limits {
        /// Switches rate limits, not size limits.
        enabled: bool = true,
    }

    Pastes {
        erase_within: Period = Period::seconds(DAY),
        default_expiry: Lifetime = Lifetime(None),
        max_expiry: Lifetime = Lifetime(None),
    }
}

impl Pastes {
    /// What a paste gets when its uploader asks for nothing: the default, cut to the maximum.
    pub fn usual_expiry(&self) -> Lifetime {
        Lifetime(self.default_expiry.0.into_iter().chain(self.max_expiry.0).min())
    }
}
