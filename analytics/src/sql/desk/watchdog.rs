//! Ends a query's process once it passes its limits, whatever its other threads are doing.

use std::time::{Duration, Instant};
use std::{fs, io, process, thread};

use spillway_domain::lakeside::analyst::QueryError;
use spillway_domain::settings::Sql;

use crate::sql::failure;

/// In this time a thread can fill some tens of megabytes.
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// The desk keeps the time too. This is for when its node has died.
pub(super) fn start(limits: Sql) -> io::Result<()> {
    let started = Instant::now();
    let watch = move || {
        while started.elapsed() < limits.timeout.0 {
            if memory_in_use().is_some_and(|bytes| bytes > limits.memory.as_u64()) {
                exit_with(&failure::out_of_memory());
            }
            thread::sleep(LOOK_EVERY);
        }
        exit_with(&out_of_time(&limits))
    };
    thread::Builder::new().name("watchdog".into()).spawn::<_, ()>(watch).map(drop)
}

pub(super) fn out_of_time(limits: &Sql) -> QueryError {
    QueryError::OverLimit(format!("the query took longer than the {} of `sql.timeout`", limits.timeout))
}

pub(super) fn exit_with(refusal: &QueryError) -> ! {
    eprintln!("{}", serde_json::json!(refusal));
    process::exit(1)
}

/// Not counting the program's code.
fn memory_in_use() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<u64>().ok()? * 1024)
}
