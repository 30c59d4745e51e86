//! What one query may use.

use std::num::NonZeroUsize;

use bytesize::ByteSize;

use super::count;
use crate::time::Period;

sections! {
    Sql {
        /// Sorts, groupings and joins spill to the temporary folder past half of this. Over HTTP, a query that takes more than
        /// all of it is stopped.
        memory: ByteSize = ByteSize::gib(1),
        /// What one query may spill to the temporary folder.
        spill_bytes: ByteSize = ByteSize::gib(16),
        /// Queries over HTTP that a node runs at once. One user may run all but one of them.
        concurrency: NonZeroUsize = count(3),
        /// Those that may wait for their turn. One more is refused.
        queue: usize = 16,
        /// How long each may wait behind its user's other queries, and then behind everyone's.
        queue_wait: Period = Period::seconds(5),
        /// Threads for each query over HTTP. `spillway sql` uses every core.
        threads: NonZeroUsize = count(1),
        /// How long a query over HTTP may take.
        timeout: Period = Period::seconds(30),
        /// Rows in a result over HTTP. A longer one is refused, not cut.
        max_rows: usize = 100_000,
        /// The size of a result over HTTP.
        result_bytes: ByteSize = ByteSize::mib(32),
    }
}
