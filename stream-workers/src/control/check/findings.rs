//! The options and the findings of `spillway check`.

use serde::Serialize;
use spillway_analytics::lake::CheckDepth;

/// The most faults that are listed. Further faults are only counted.
const MAX_NAMED: usize = 1000;

pub struct CheckOptions {
    /// Tables, `bodies` and `snapshots`; by default, all of them.
    pub only: Vec<String>,
    /// How closely tables are read. Snapshots are checked only with their contents.
    pub depth: CheckDepth,
    pub repair: bool,
    /// Lets a repair drop the rows that cannot be rebuilt from the log.
    pub accept_loss: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub tables: usize,
    pub snapshots: usize,
    pub bodies: u64,
    /// How many faults remain, including those that are only counted.
    pub unrepaired: usize,
    pub repaired: usize,
    pub faults: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub fault: String,
    pub is_repaired: bool,
    /// What a repair did, or why it could not.
    pub note: Option<String>,
}

impl Finding {
    pub(crate) fn left(fault: String) -> Self {
        Self { fault, is_repaired: false, note: None }
    }

    pub(crate) fn repaired(fault: String) -> Self {
        Self { fault, is_repaired: true, note: None }
    }
}

impl Findings {
    pub(crate) fn add(&mut self, finding: Finding) {
        *if finding.is_repaired { &mut self.repaired } else { &mut self.unrepaired } += 1;
        if self.faults.len() < MAX_NAMED {
            self.faults.push(finding);
        }
    }
}

impl CheckOptions {
    pub(crate) fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|wanted| wanted == name)
    }
}
