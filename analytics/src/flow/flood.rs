//! Tells a few bad records from a bad deploy, which should stop a flow rather than empty its topic into `rejected`.

use spillway_domain::stores::log::Record;

use super::Reject;
use crate::{LakeError, LakeResult};

/// Rises with each reject and falls with each good record, so it measures the worst recent stretch.
pub struct FloodGauge {
    level: u64,
    max_rejects: u64,
}

impl FloodGauge {
    pub fn new(max_rejects: u64) -> Self {
        Self { level: 0, max_rejects }
    }

    /// Counts records in, of which `rejects`, in order of position, were rejected.
    pub fn measure(&mut self, records: &[Record], rejects: &[Reject]) -> LakeResult<()> {
        for record in records {
            match rejects.binary_search_by_key(&record.position, |reject| reject.position) {
                // A node has judged that one, and no producer's bad items may stop a flow.
                Ok(found) if rejects[found].was_posted => {}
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
        Err(LakeError::Invalid(format!(
            "a flood of rejects, over {} more than good records; the last one: {cause}. Mend the query, or let them \
             through with `spillway flow set NAME max_rejects=N`; then `spillway flow resume NAME`",
            self.max_rejects
        )))
    }
}
