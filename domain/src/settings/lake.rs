//! The lake and its upkeep.

use std::collections::BTreeMap;

use bytesize::ByteSize;

use super::DAY;
use crate::time::{Lifetime, Period};

sections! {
    Lake {
        /// How long a flow gathers rows before it commits them.
        commit_every: Period = Period::seconds(10),
        /// How far back `--as-of` reaches. Files that only older versions need are deleted.
        history: Period = Period::seconds(7 * DAY),
        /// For each table, as `lake.retention.TABLE`: days that ended longer ago than this are dropped.
        retention: BTreeMap<String, Lifetime> = BTreeMap::new(),
        /// How often new events are added to `paste_stats`.
        rollup_every: Period = Period::seconds(15),
        /// How often a worker looks for files to compact, days to drop and a daily snapshot to make.
        upkeep_every: Period = Period::seconds(60),
        /// Compaction merges files until they are about this large.
        file_size: ByteSize = ByteSize::mib(128),
        /// What one compaction or rollup may sort in memory. The rest goes to the temporary folder.
        upkeep_memory: ByteSize = ByteSize::mib(256),
        /// Whether each day gets the snapshot `daily-DATE` once it is closed.
        daily_snapshots: bool = true,
        /// A daily snapshot is removed once its day ended longer ago than this.
        keep_daily_snapshots: Lifetime = Lifetime(Some(Period::seconds(30 * DAY))),
    }
}
