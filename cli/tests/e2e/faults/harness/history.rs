//! What a deployment acknowledged, and what it was caught doing wrong.

use std::collections::BTreeMap;
use std::fmt;

use spillway_domain::files::MAX_INLINE_BYTES;
use tokio::time::Instant;

#[derive(Default)]
pub struct History {
    /// By key.
    pub pastes: BTreeMap<String, Paste>,
    /// The `target` of each, and the `message` of each log line. All are sent twice or more.
    pub events: Vec<String>,
    pub lines: Vec<String>,
    /// Edits that were sent, acknowledged or not. Each may be a record of `pastes` that is no row of the table.
    pub edits: usize,
    /// Requests that got 503, and those that got no reply.
    pub refusals: usize,
    pub silences: usize,
    /// Oldest first, of the clients that go through a balancer.
    pub disruptions: Vec<Disruption>,
    /// How often the SQL reader saw the lake.
    pub looks: usize,
    pub findings: Vec<Finding>,
}

/// A request that failed in a way that a fault excuses, or was slow.
pub struct Disruption {
    pub ended: Instant,
    pub failure: Option<String>,
}

pub struct Paste {
    pub id: i64,
    /// Every one that was sent, by its number less one.
    pub revisions: Vec<Revision>,
    pub burns: bool,
    pub fate: Fate,
}

#[derive(Clone)]
pub struct Revision {
    pub text: String,
    pub shape: Shape,
    /// `InDoubt` also if the edit that made it was not acknowledged.
    pub fate: Fate,
}

/// How a revision carries its text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Text,
    /// As two files, which go through the log.
    Files,
    /// As two files, which are stored first.
    LargeFiles,
}

impl Revision {
    pub fn new(text: String, shape: Shape) -> Self {
        Self { text, shape, fate: Fate::Kept }
    }

    /// Each name, and its bytes. A text has no name.
    pub fn files(&self) -> Vec<(&'static str, String)> {
        let copies = if self.shape == Shape::LargeFiles { MAX_INLINE_BYTES / self.text.len() } else { 2 };
        match self.shape {
            Shape::Text => vec![("", self.text.clone())],
            _ => vec![("one.txt", self.text.clone()), ("many.txt", self.text.repeat(copies))],
        }
    }

    /// Where each of its files is read, and what is there.
    pub fn reads(&self, key: &str, query: &str) -> Vec<(String, String)> {
        let path = |name| format!("/raw/{key}/{name}").trim_end_matches('/').to_owned() + query;
        self.files().into_iter().map(|(name, text)| (path(name), text)).collect()
    }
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
        let Self { pastes, events, lines, edits, refusals, silences, looks, findings, .. } = self;
        let removed = pastes.values().filter(|paste| paste.fate == Fate::Removed).count();
        let of_files = pastes.values().filter(|paste| paste.revisions[0].shape != Shape::Text).count();
        write!(
            f,
            "sent {edits} edits; acknowledged {} pastes ({of_files} of files), {removed} removals, ",
            pastes.len()
        )?;
        write!(f, "{} events and {} log lines; ", events.len(), lines.len())?;
        write!(f, "{refusals} requests refused, {silences} unanswered; {looks} SQL reads; {} findings", findings.len())
    }
}
