//! `max_rejects`: tells a few bad records from a bad deploy, which should stop a flow rather than empty its topic into
//! the dead letters.

use spillway_domain::stores::log::Record;

use super::Reject;
use crate::{LakeError, LakeResult};

const FLOOD: &str = "a flood of rejects";

/// Rises with each reject and falls with each good record, so it measures the worst recent stretch.
pub struct RejectLimit {
    level: u64,
    max_rejects: u64,
}

impl RejectLimit {
    pub fn new(max_rejects: u64) -> Self {
        Self { level: 0, max_rejects }
    }

    /// Whether this limit is the cause of a flow's failure.
    pub fn is_flood(cause: &str) -> bool {
        cause.starts_with(FLOOD)
    }

    /// Adds `records` to the measure. `rejects` are those of them that were rejected, in order of position.
    pub fn measure(&mut self, records: &[Record], rejects: &[Reject]) -> LakeResult<()> {
        for record in records {
            match rejects.binary_search_by_key(&record.position, |reject| reject.position) {
                Ok(found) if rejects[found].is_exempt => {}
                Ok(found) => self.rejected(&rejects[found].cause)?,
                Err(_) => self.passed(1),
            }
        }
        Ok(())
    }

    pub fn passed(&mut self, records: usize) {
        self.level = self.level.saturating_sub(records as u64);
    }

    pub fn rejected(&mut self, cause: &str) -> LakeResult<()> {
        self.level += 1;
        if self.level <= self.max_rejects {
            return Ok(());
        }
        Err(LakeError::invalid(format!(
            "{FLOOD}, over {} more than good records; the last one: {cause}. Mend the query, or let them \
             through with `spillway flow set NAME max_rejects=N`; then `spillway flow resume NAME`",
            self.max_rejects
        )))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn earlier_good_records_earn_no_credit_and_later_ones_make_up_for_rejects() {
        let mut limit = RejectLimit::new(2);
        limit.passed(1000);
        assert!(limit.rejected("a").and(limit.rejected("b")).is_ok());
        limit.passed(1);
        assert!(limit.rejected("c").is_ok());
        assert!(limit.rejected("the last").unwrap_err().to_string().contains("the last one: the last."));
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn a_flow_stops_when_some_stretch_has_too_many_more_rejects_than_good_records(bad: Vec<bool>, max in 0..8_i64) {
            let excess = |stretch: &[bool]| stretch.iter().map(|&bad| if bad { 1 } else { -1 }).sum::<i64>();
            let is_over = (1..=bad.len()).any(|len| bad.windows(len).any(|stretch| excess(stretch) > max));
            let (mut limit, mut has_stopped) = (RejectLimit::new(max.cast_unsigned()), false);
            for is_bad in bad {
                if is_bad { has_stopped |= limit.rejected("").is_err() } else { limit.passed(1) }
            }
            prop_assert_eq!(has_stopped, is_over);
        }
    }
}
