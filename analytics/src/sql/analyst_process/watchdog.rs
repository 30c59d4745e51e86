//! Ends a query's process once it passes its limits, whatever its other threads are doing.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;
use std::{fs, process, thread};

use spillway_domain::services::sql::QueryError;
use spillway_domain::settings::Sql;

use crate::sql::child_process::{CHECK_EVERY, memory_in_use, orphan_check};
use crate::sql::failure;

/// The parent enforces the timeout too. The watchdog's own timeout covers a parent that is stalled or dead.
pub(super) fn start(limits: Sql, spill_folder: PathBuf) -> io::Result<()> {
    let (started, is_orphan) = (Instant::now(), orphan_check());
    let watch = move || {
        while started.elapsed() < limits.timeout.0 && !is_orphan() {
            if memory_in_use() > limits.memory.as_u64() {
                exit_with(&failure::out_of_memory());
            }
            thread::sleep(CHECK_EVERY);
        }
        if is_orphan() {
            // Normally the parent removes this folder.
            fs::remove_dir_all(spill_folder).ok();
        }
        exit_with(&out_of_time(&limits))
    };
    thread::Builder::new().name("watchdog".into()).spawn::<_, ()>(watch).map(drop)
}

pub(super) fn out_of_time(limits: &Sql) -> QueryError {
    QueryError::OverLimit(format!("the query took longer than the {} of `sql.timeout`", limits.timeout))
}

pub(super) fn exit_with(refusal: &QueryError) -> ! {
    // With its node gone the pipe is closed, and `eprintln!` would panic and leave the query running.
    writeln!(io::stderr(), "{}", serde_json::json!(refusal)).ok();
    process::exit(1)
}
