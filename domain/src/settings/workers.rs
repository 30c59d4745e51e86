//! The consumers and their queues.

use std::num::NonZeroUsize;
use std::time::Duration;

use bytesize::ByteSize;

use super::{DAY, Profile, Settings, count};
use crate::time::Period;

sections! {
    Writer {
        /// Pastes that are read from the log and not yet stored. A full queue pauses the consumer.
        queue_bytes: ByteSize = ByteSize::mib(32),
        /// The same queue, in records.
        queue_records: NonZeroUsize = count(10_000),
        /// Pastes being looked up in the index at once.
        concurrency: NonZeroUsize = count(32),
        /// How long a paste waits in the log for others to share its pack. By default, that depends on the profile.
        pack_every: Option<Period> = None,
    }

    Flows {
        /// Records that wait for one flow's query. A full queue pauses the consumer.
        queue_bytes: ByteSize = ByteSize::mib(16),
        /// The same queue, in records.
        queue_records: NonZeroUsize = count(65_536),
        /// Batches in a flow's query at once.
        concurrency: NonZeroUsize = count(1),
        /// A flow commits once it holds this much Parquet.
        file_size: ByteSize = ByteSize::mib(32),
        /// A flow fails once its rejects outnumber its good records by more than this, over any stretch.
        max_rejects: u64 = 1000,
        /// All of one flow's lookup tables, in memory.
        lookup_bytes: ByteSize = ByteSize::mib(64),
        /// The queues, results and files of all users' flows together. Each gets an equal share.
        total_bytes: ByteSize = ByteSize::mib(512),
        /// The processes in which a worker runs users' queries, at most.
        processes: NonZeroUsize = count(4),
        /// What each of them may take, beside `lookup_bytes`. A record that needs more is rejected.
        memory: ByteSize = ByteSize::mib(256),
        /// The CPU time that a query may spend on one record. A record that needs more is rejected.
        timeout: Period = Period::seconds(10),
        /// The ids that a topic's deduplication window holds, over all its partitions and for all flows together.
        deduplication_ids: NonZeroUsize = count(4_000_000),
    }

    Log {
        /// How long `events` and `logs` keep a record that every flow has read, and so how far `flow replay` reaches.
        retention: Period = Period::seconds(7 * DAY),
        /// What a topic keeps for a consumer that is behind. Past it a built-in consumer holds back the producers, and
        /// a user's flow fails and loses what is older than `retention`.
        max_unread: ByteSize = ByteSize::gib(256),
    }
}

impl Settings {
    /// `writer.pack_every`. In S3 each pack costs requests, so there the default is longer. A gone paste's record stays
    /// in the log until the paste writer has passed it, so the wait is a quarter of `pastes.erase_within` at most.
    pub fn pack_every(&self) -> Duration {
        let default = Period::seconds(if self.profile == Profile::Cluster { 30 } else { 1 });
        self.writer.pack_every.unwrap_or(default).0.min(self.pastes.erase_within.0 / 4)
    }
}
