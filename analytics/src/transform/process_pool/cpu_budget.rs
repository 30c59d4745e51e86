//! Tracks what a query's runs have cost, to set the CPU time limit of its next run.

use std::time::Duration;

/// A usual run gets `flows.timeout` divided by this, plus an allowance for the query's fixed cost.
const USUAL_RUNS_A_TIMEOUT: u32 = 10;

#[derive(Clone, Copy, Default)]
pub(super) struct CpuBudget {
    /// The query's fixed cost, such as building a join's table, estimated as its cheapest run so far.
    fixed: Option<Duration>,
    /// The last run left time for twice as many rows.
    pub has_time_to_spare: bool,
    /// A run has passed a limit, and none has had time to spare since.
    pub is_suspect: bool,
}

impl CpuBudget {
    pub fn usual_time(self, timeout: Duration) -> Duration {
        timeout.min(timeout / USUAL_RUNS_A_TIMEOUT + 2 * self.fixed.unwrap_or_default())
    }

    pub fn note_run(&mut self, took: Duration, timeout: Duration) {
        let fixed = *self.fixed.insert(self.fixed.map_or(took, |fixed| fixed.min(took)));
        self.has_time_to_spare = fixed + 3 * (took - fixed) < self.usual_time(timeout);
        self.is_suspect &= !self.has_time_to_spare;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(10);

    fn after(millis: &[u64]) -> CpuBudget {
        let mut budget = CpuBudget { is_suspect: true, ..CpuBudget::default() };
        millis.iter().for_each(|&took| budget.note_run(Duration::from_millis(took), TIMEOUT));
        budget
    }

    #[test]
    fn a_query_whose_every_run_is_slow_gets_the_time_for_that_and_more_rows() {
        let budget = after(&[2100, 2000, 2200]);
        assert_eq!(budget.usual_time(TIMEOUT), Duration::from_secs(5));
        assert!(budget.has_time_to_spare && !budget.is_suspect);
    }

    #[test]
    fn a_query_whose_rows_are_slow_gets_no_more_of_them() {
        assert!(after(&[5, 300]).has_time_to_spare && !after(&[5, 400]).has_time_to_spare);
    }
}
