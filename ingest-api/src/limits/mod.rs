//! Limits on each client: rates, and fair shares of connections and queries. Each node keeps its own.

mod fair_slots;
mod limiter;
mod rate_limits;

pub use self::fair_slots::{FairSlots, Slot};
pub use self::limiter::ClientId;
pub use self::rate_limits::{Action, RateLimits};
