//! The read path: is the paste alive, where is its body, and is it still alive now that we have it.

mod admission;
mod body_cache;
mod burn;
mod cache_control;
mod cache_metrics;
mod fetch;
mod live_pastes;
mod liveness;
mod reader;
mod revision;
mod shared_cache;
mod single_flight;
mod wanted;
mod zip;

pub use self::burn::BurnTickets;
pub use self::cache_control::CacheControl;
pub use self::live_pastes::{LOOKUPS_AT_ONCE, LivePastes};
pub use self::reader::{Reader, Reading};
pub use self::revision::{Revision, entity_tag};
pub use self::single_flight::SingleFlight;
