//! The workers: consumers with bounded queues that store pastes and run flows, the sweeper that erases, and the
//! lake's upkeep. They know the stores' traits and the lake, never a backend.

mod consumer;
pub mod control;
pub mod coordination;
pub mod flow_catalog;
mod supervisor;
mod wiring;
pub mod workers;

pub use self::wiring::Pipeline;
