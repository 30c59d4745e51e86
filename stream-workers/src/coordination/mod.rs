//! What processes tell each other through the index.

mod backup_lease;
mod heartbeat;
mod lease;
mod notices;
mod retention;
mod store_probe;
mod task_failures;

pub use self::backup_lease::{check_no_backup, with_backup_lease};
pub use self::heartbeat::{Heartbeat, Members, Process, Role};
pub use self::lease::Lease;
pub use self::notices::{COMMIT_EARLY, Notices, Reporter, WorkerReport, request_early_commits};
pub use self::retention::{Policies, PolicyWriter};
pub use self::store_probe::{Fault, Faults, PROBE_WITHIN, StoreProbe};
pub use self::task_failures::TaskFailures;
