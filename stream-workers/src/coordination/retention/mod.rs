//! Nothing is deleted by a process that was never told the rules. Each worker records its retention policy in the
//! index; workers follow the most cautious of the recorded policies, and one-off commands follow the workers.

mod policy;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytesize::ByteSize;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::settings::Settings;
use spillway_domain::stores::documents::Document;
use spillway_domain::stores::index::Collection;
use spillway_domain::time::{self, Period};
use spillway_domain::{StoreResult, Stores, check_format};
use tokio::time::Instant;

use self::policy::Policy;

const DOCUMENT: Document<Policies> = Document::new(Collection::System, "retention");
const FORMAT: u32 = 1;
const RECORD_EVERY: Duration = Duration::from_secs(10);
/// A worker that has recorded nothing for this long is taken to have died.
const DEAD_AFTER: Duration = Duration::from_secs(30);
/// How long an ended worker's policy still binds the other workers, unless a new worker takes its place.
const RESTART_WITHIN: Duration = Duration::from_secs(60 * 60);

/// The retention policies that the workers last recorded.
#[derive(Default, Serialize, Deserialize)]
pub struct Policies {
    format: u32,
    #[serde(default)]
    workers: BTreeMap<String, Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    policy: Policy,
    /// The worker's `flows.memory` in bytes, and its `flows.timeout`.
    #[serde(default)]
    flow_limits: Option<(u64, Period)>,
    /// The worker's `--only`.
    only: BTreeSet<String>,
    seen_at: Timestamp,
    has_stopped: bool,
}

impl Entry {
    fn has_ended(&self, now: Timestamp) -> bool {
        self.has_stopped || now.duration_since(self.seen_at).unsigned_abs() > DEAD_AFTER
    }
}

impl Policies {
    pub async fn load(stores: &Stores) -> StoreResult<Self> {
        let policies: Self = DOCUMENT.get(&*stores.index).await?.unwrap_or_default();
        policies.check_format().map(|()| policies)
    }

    /// The settings for a one-off command. Its own settings can keep more data than the workers do, but never less.
    pub fn for_command(&self, own: &Settings) -> Settings {
        let policy = self.agreed().into_iter().fold(Policy::of(own), |own, agreed| own.or(&agreed).cautious(agreed));
        let mut settings = policy.applied_to(own);
        // The workers' limits apply, so that a command rejects no record that a worker would land, or has landed.
        for (memory, timeout) in self.workers.values().filter_map(|entry| entry.flow_limits) {
            let flows = &mut settings.flows;
            (flows.memory, flows.timeout) = (flows.memory.max(ByteSize(memory)), flows.timeout.max(timeout));
        }
        settings
    }

    /// The settings for a command that deletes. With no recorded policy and none of its own, nothing expires by age.
    pub(crate) fn for_deleting_command(&self, settings: &Settings) -> Settings {
        let (own, default) = (Policy::of(settings), Policy::by_default());
        if self.workers.is_empty() && own == default {
            return Policy::keeping_all().applied_to(settings);
        }
        let following = self.for_command(settings);
        let (followed, default) = (Policy::of(&following).spell_out(), default.spell_out());
        for (name, given) in own.spell_out() {
            let holds = value_of(&followed, &name);
            if given != holds && given != value_of(&default, &name) {
                tracing::warn!("`{name}` is {given} here, but the workers were last set to {holds}, which holds");
            }
        }
        following
    }

    /// The settings for a worker, worked out again before each task that deletes.
    pub(crate) fn for_worker(&self, own: &Settings) -> Settings {
        self.agreed().into_iter().fold(Policy::of(own), Policy::cautious).applied_to(own)
    }

    pub fn disagreements(&self) -> Vec<String> {
        let each: Vec<_> = self.workers.values().map(|entry| entry.policy.spell_out()).collect();
        let agreed = self.agreed().map(|policy| policy.spell_out()).unwrap_or_default();
        let names: BTreeSet<&String> = each.iter().flat_map(BTreeMap::keys).collect();
        let describe = |name: &String| {
            let values: BTreeSet<&str> = each.iter().map(|settings| value_of(settings, name)).collect();
            let listed = values.iter().copied().collect::<Vec<_>>().join(", ");
            let holds = value_of(&agreed, name);
            (values.len() > 1).then(|| format!("workers disagree on `{name}` ({listed}), and {holds} holds"))
        };
        let mut lines: Vec<String> = names.into_iter().filter_map(describe).collect();
        if !lines.is_empty() && self.workers.values().any(|entry| entry.has_ended(time::now())) {
            let note = "a worker that has ended still counts, until another takes its place or has run for an hour";
            lines.push(note.into());
        }
        lines
    }

    fn agreed(&self) -> Option<Policy> {
        self.workers.values().map(|entry| entry.policy.clone()).reduce(Policy::cautious)
    }

    fn check_format(&self) -> StoreResult<()> {
        check_format("the workers' record of retention", self.format, FORMAT)
    }
}

fn value_of<'a>(settings: &'a BTreeMap<String, String>, name: &str) -> &'a str {
    settings.get(name).map_or("never", String::as_str)
}

/// Keeps one worker's policy entry current, and removes the entries of the workers that it replaces.
pub struct PolicyWriter {
    name: String,
    entry: Entry,
    started_at: Timestamp,
    recorded: Option<Instant>,
}

impl PolicyWriter {
    pub fn new(settings: &Settings, only: &[String]) -> Self {
        let (only, now) = (only.iter().cloned().collect(), time::now());
        let flow_limits = Some((settings.flows.memory.as_u64(), settings.flows.timeout));
        let entry = Entry { policy: Policy::of(settings), flow_limits, only, seen_at: now, has_stopped: false };
        Self { name: format!("{:016x}", rand::random::<u64>()), entry, started_at: now, recorded: None }
    }

    pub async fn record_if_due(&mut self, stores: &Stores) -> StoreResult<()> {
        if self.recorded.is_some_and(|at| at.elapsed() < RECORD_EVERY) { Ok(()) } else { self.record(stores).await }
    }

    pub async fn record_stop(mut self, stores: &Stores) -> StoreResult<()> {
        self.entry.has_stopped = true;
        self.record(stores).await
    }

    async fn record(&mut self, stores: &Stores) -> StoreResult<()> {
        self.entry.seen_at = time::now();
        let record = |policies: &mut Policies| {
            policies.check_format()?;
            policies.format = FORMAT;
            policies.workers.retain(|_, other| !self.outdates(other));
            policies.workers.insert(self.name.clone(), self.entry.clone());
            StoreResult::Ok(())
        };
        DOCUMENT.update(&*stores.index, record).await?;
        self.recorded = Some(Instant::now());
        Ok(())
    }

    /// A worker replaces a worker that ended before it began, if it does all of the ended worker's jobs.
    fn outdates(&self, other: &Entry) -> bool {
        let silence = self.entry.seen_at.duration_since(other.seen_at).unsigned_abs();
        let own_age = self.entry.seen_at.duration_since(self.started_at).unsigned_abs();
        let (ours, has_ended) = (&self.entry.only, other.has_ended(self.entry.seen_at));
        let does_its_jobs = ours.is_empty() || (!other.only.is_empty() && ours.is_superset(&other.only));
        (has_ended && does_its_jobs && other.seen_at <= self.started_at) || silence.min(own_age) > RESTART_WITHIN
    }
}
