//! The lake. Log records pass through `transform` (a flow's query) to `sink` (the exactly-once commit) or
//! `dead_letters`; `source` decodes those of a foreign topic. `rollup`, `upkeep`, `snapshot`, `forget` and `repair` then
//! work on the tables, and `sql` reads them. Beneath all are `lake`, `delta` and `storage`. The crate knows nothing of
//! how the log is consumed, and serves no requests.
//!
//! Large jobs return a `BoxFuture`, since the code of an `async fn` is generated again in each crate that awaits it.

pub mod dead_letters;
mod delta;
mod error;
pub mod forget;
pub mod import;
mod init;
pub mod lake;
pub mod repair;
pub mod rollup;
pub mod sink;
pub mod snapshot;
pub mod source;
mod source_field;
pub mod sql;
mod storage;
pub mod transform;
pub mod upkeep;

pub use delta::{MAX_ROWS_AGE, day_of};
pub use error::{LakeError, LakeResult};
pub use init::init_lake;
pub use lake::{Lake, TableName};

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    pub fn seeded() -> Config {
        Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
    }
}
