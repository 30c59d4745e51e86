//! How long and how hard a trial is.

use std::time::Duration;

use crate::support::PATIENCE;

/// `short`, the default, or `long`.
const RUN_VARIABLE: &str = "SPILLWAY_TEST_RUN";
const SEED_VARIABLE: &str = "SPILLWAY_TEST_SEED";

#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub seed: u64,
    pub clients: usize,
    pub kills: usize,
    /// How often each operation is dealt.
    pub operations: usize,
    /// Acknowledged pastes for each kill, and for each stage of an outage.
    pub round: usize,
    /// How long SIGSTOP holds a worker, at least.
    pub stall: Duration,
    pub s3_outage: Duration,
    pub drain_within: Duration,
}

impl Plan {
    pub fn chosen() -> Self {
        let seed = std::env::var(SEED_VARIABLE).map_or(1, |seed| seed.parse().expect("a seed is a whole number"));
        let seconds = Duration::from_secs;
        match std::env::var(RUN_VARIABLE).as_deref().unwrap_or("short") {
            "short" => Self {
                seed,
                clients: 8,
                kills: 8,
                operations: 1,
                round: 60,
                stall: seconds(4),
                s3_outage: seconds(3),
                drain_within: PATIENCE,
            },
            "long" => Self {
                seed,
                clients: 96,
                kills: 100,
                operations: 3,
                round: 1000,
                stall: seconds(60),
                s3_outage: seconds(20),
                drain_within: 5 * PATIENCE,
            },
            other => panic!("{RUN_VARIABLE} is `short` or `long`, not `{other}`"),
        }
    }
}
