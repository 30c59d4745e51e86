//! The limits that an operator can change for one flow while it runs.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use spillway_analytics::MAX_ROWS_AGE;
use spillway_analytics::transform::MAX_OUTPUT_BYTES;
use spillway_domain::Invalid;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::POLL_BYTES;
use spillway_domain::time::Period;

const BYTES: RangeInclusive<ByteSize> = ByteSize::kib(1)..=ByteSize::gib(4);
/// Rows that wait for much longer would be too old to commit.
const COMMIT_EVERY: RangeInclusive<Period> =
    Period(Duration::from_millis(1))..=Period::seconds(MAX_ROWS_AGE.0.as_secs() / 2);
const MAX_CONCURRENCY: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");

/// The most bytes of records that a query is given at once.
const BATCH_BYTES: u64 = 4 << 20;
/// An open Parquet file takes some megabytes, however few its rows. With a smaller share, a flow keeps none open.
const LEAST_SHARE_FOR_OPEN_FILES: u64 = 32 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Tuning {
    pub queue_bytes: u64,
    pub queue_records: NonZeroUsize,
    pub concurrency: NonZeroUsize,
    pub file_size: u64,
    pub commit_every: Period,
    pub max_rejects: u64,
    #[serde(skip)]
    pub(crate) batch_bytes: usize,
    #[serde(skip)]
    pub(crate) result_bytes: usize,
    /// Rows stay in Arrow until their commit, and `file_size` counts them so.
    #[serde(skip)]
    pub(crate) encodes_at_commit: bool,
}

/// The values from `flow set`, which override the settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Overrides {
    queue_bytes: Option<u64>,
    queue_records: Option<NonZeroUsize>,
    concurrency: Option<NonZeroUsize>,
    file_size: Option<u64>,
    commit_every: Option<Period>,
    max_rejects: Option<u64>,
}

impl Overrides {
    /// Of a flow's share, half is for its file, a quarter for its queue, and an eighth each for the batches in its
    /// query and their results. A value from `flow set` holds, whatever the share.
    pub(crate) fn tuning(&self, share: u64, settings: &Settings) -> Tuning {
        let (own, usual) = (self, &settings.flows);
        let fitting = NonZeroUsize::new((share / 8) as usize / POLL_BYTES).unwrap_or(NonZeroUsize::MIN);
        let concurrency = own.concurrency.unwrap_or(usual.concurrency.min(fitting));
        let batches = concurrency.min(fitting).get() as u64;
        // The queue and each batch grow by whole polls, so each may pass its limit by one.
        let overshoot = ((batches + 1) * POLL_BYTES as u64).min(share / 2);
        let part = |parts: u64| ((share - overshoot) / parts).max(BYTES.start().as_u64());
        let for_each_batch = part(8 * batches);
        Tuning {
            queue_bytes: own.queue_bytes.unwrap_or(usual.queue_bytes.as_u64().min(part(4))),
            queue_records: own.queue_records.unwrap_or(usual.queue_records),
            concurrency,
            file_size: own.file_size.unwrap_or(usual.file_size.as_u64().min(part(2))),
            batch_bytes: BATCH_BYTES.min(for_each_batch) as usize,
            result_bytes: MAX_OUTPUT_BYTES.min(for_each_batch as usize),
            encodes_at_commit: share < LEAST_SHARE_FOR_OPEN_FILES && own.file_size.is_none(),
            commit_every: own.commit_every.unwrap_or(settings.lake.commit_every).min(*COMMIT_EVERY.end()),
            max_rejects: own.max_rejects.unwrap_or(usual.max_rejects),
        }
    }

    /// The value `default` goes back to the settings.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Invalid> {
        const SIZE: &str = "a size from 1 KiB to 4 GiB, such as 64MiB";
        let bytes = || parse(value, |size| BYTES.contains(size)).map(|size| size.map(|size| size.as_u64()));
        let (was_set, wanted) = match key {
            "queue_bytes" => (bytes().map(|bytes| self.queue_bytes = bytes), SIZE),
            "queue_records" => (parse(value, |_| true).map(|it| self.queue_records = it), "a whole number from 1 up"),
            "concurrency" => (
                parse(value, |it| *it <= MAX_CONCURRENCY).map(|it| self.concurrency = it),
                "a whole number from 1 to 64",
            ),
            "file_size" => (bytes().map(|bytes| self.file_size = bytes), SIZE),
            "commit_every" => (
                parse(value, |period| COMMIT_EVERY.contains(period)).map(|period| self.commit_every = period),
                "a time from 1ms to 30m, such as 10s",
            ),
            "max_rejects" => (parse(value, |_| true).map(|it| self.max_rejects = it), "a whole number from 0 up"),
            _ => {
                let known = "queue_bytes, queue_records, concurrency, file_size, commit_every and max_rejects";
                return Err(Invalid(format!("cannot set `{key}`: a flow has {known}")));
            }
        };
        was_set.ok_or_else(|| Invalid(format!("cannot set `{key}` to {value:?}: it must be {wanted}")))
    }
}

/// `Some(None)` for `default`.
fn parse<T: FromStr>(value: &str, is_allowed: impl Fn(&T) -> bool) -> Option<Option<T>> {
    if value == "default" { Some(None) } else { value.parse().ok().filter(is_allowed).map(Some) }
}

#[cfg(test)]
mod tests {
    use spillway_domain::stores::log::Topic;

    use super::*;
    use crate::flow_catalog::catalog::{Flow, FlowState};

    const MIB: u64 = 1 << 20;

    fn tuning(sharers: usize, total_mib: u64, concurrency: usize) -> Tuning {
        let mut settings = Settings::default();
        settings.flows.total_bytes = ByteSize::mib(total_mib);
        settings.flows.concurrency = NonZeroUsize::new(concurrency).unwrap();
        let flow = Flow {
            sees_new_columns: true,
            name: "mine".parse().unwrap(),
            topic: Topic::Logs,
            source: None,
            query: String::new(),
            context: None,
            parameters: Default::default(),
            state: FlowState::Running,
            overrides: Overrides::default(),
            revision: 1,
            sharers,
        };
        flow.tuning(&settings)
    }

    #[test]
    fn flows_at_their_limits_stay_within_the_total() {
        for (sharers, concurrency) in (1..=100).flat_map(|sharers| [1, 2, 5, 64].map(|it| (sharers, it))) {
            let tuning = tuning(sharers, 512, concurrency);
            let batches = tuning.concurrency.get() * (tuning.batch_bytes + POLL_BYTES + tuning.result_bytes);
            let each = tuning.file_size + tuning.queue_bytes + (POLL_BYTES + batches) as u64;
            assert!(each * sharers as u64 <= 512 * MIB, "{sharers} flows: {tuning:?}");
        }
    }

    #[test]
    fn a_small_share_costs_concurrency_and_keeps_files_useful() {
        assert_eq!([4, 64].map(|wanted| tuning(10, 512, wanted).concurrency.get()), [4, 6]);
        for (sharers, total_mib, concurrency) in [(100, 512, 5), (10, 512, 64), (10, 20, 1)] {
            let tuning = tuning(sharers, total_mib, concurrency);
            assert!(tuning.file_size >= total_mib * MIB / sharers as u64 / 4, "{tuning:?}");
        }
    }
}
