//! What one query may use, and the door for PostgreSQL's clients. A node's queries come over HTTP or through that door.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;

use super::count;
use crate::time::Period;

sections! {
    Sql {
        /// Sorts, groupings and joins spill to the temporary folder past half of this. On a node, a query that takes more than
        /// all of it is stopped.
        memory: ByteSize = ByteSize::gib(1),
        /// What one query may spill to the temporary folder.
        spill_bytes: ByteSize = ByteSize::gib(16),
        /// Queries that a node runs at once. One user may run all but one of them.
        concurrency: NonZeroUsize = count(3),
        /// Those that may wait for their turn. One more is refused.
        queue: usize = 16,
        /// How long each may wait behind its user's other queries, and then behind everyone's.
        queue_wait: Period = Period::seconds(5),
        /// Threads for each query on a node. `spillway sql` uses every core.
        threads: NonZeroUsize = count(1),
        /// How long a query on a node may take.
        timeout: Period = Period::seconds(30),
        /// Rows in a result from a node. A longer one is refused, not cut.
        max_rows: usize = 100_000,
        /// The size of a result from a node.
        result_bytes: ByteSize = ByteSize::mib(32),
        /// Where a node serves PostgreSQL's protocol, such as `127.0.0.1:5432`. By default it does not.
        listen: Option<SocketAddr> = None,
        /// A PEM file of the certificate for `listen`, and its chain. Without it, only clients on loopback can log in.
        tls_certificate: Option<PathBuf> = None,
        /// A PEM file of that certificate's private key.
        tls_key: Option<PathBuf> = None,
        /// Connections to `listen`. One address may have half of them.
        max_connections: NonZeroUsize = count(200),
    }
}
