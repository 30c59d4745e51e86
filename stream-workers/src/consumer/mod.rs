//! What every consumer shares: the poll loop, backpressure, and the one recovery path.

mod attempt;
mod backpressure;
mod handler;
mod health;
mod poll_and_rebalance;
mod truncation_check;

pub use self::backpressure::{Queue, Size};
pub use self::handler::{Assignment, AttemptError, AttemptResult, Handler, HandlerInput};
pub use self::health::Health;
pub use self::poll_and_rebalance::{Subscription, run_consumer};
