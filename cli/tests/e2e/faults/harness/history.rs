//! What a deployment acknowledged, and what it was caught doing wrong.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct History {
    /// By key.
    pub pastes: BTreeMap<String, Paste>,
    /// The `target` of each, and the `message` of each log line. All are sent twice or more.
    pub events: Vec<String>,
    pub lines: Vec<String>,
    /// Requests that got 503, and those that got no reply.
    pub refusals: usize,
    pub silences: usize,
    /// How often the SQL reader saw the lake.
    pub looks: usize,
    pub findings: Vec<Finding>,
}

pub struct Paste {
    pub id: i64,
    pub text: String,
    pub burns: bool,
    pub fate: Fate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// A delete or a burn was sent, and not acknowledged.
    InDoubt,
    Removed,
    /// It came after a copy of the index that was then put back. Its link must still lead to no other paste.
    RolledBack,
}

/// A broken promise.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    Lost(String),
    Duplicated(String),
    NotGone(String),
    /// An answer that no fault excuses.
    WrongAnswer(String),
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pastes, events, lines, refusals, silences, looks, findings } = self;
        let removed = pastes.values().filter(|paste| paste.fate == Fate::Removed).count();
        write!(f, "acknowledged {} pastes, {removed} removals, ", pastes.len())?;
        write!(f, "{} events and {} log lines; ", events.len(), lines.len())?;
        write!(f, "{refusals} requests refused, {silences} unanswered; {looks} SQL reads; {} findings", findings.len())
    }
}
