//! Threads that give way to those that answer requests.
//!
//! An upload passes through several threads, and on a busy core would wait behind a worker's Parquet at each of them.

use std::io;

use nix::libc::{self, PRIO_PROCESS};
use tokio::runtime::Builder;
use tokio_util::context::RuntimeExt;

/// Beside a thread that never rests, this leaves a tenth of its core.
const NICER_BY: i32 = 10;

/// Runs `work`, and puts the tasks that it spawns on such threads. They last as long as the process.
pub async fn run<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let niceness = own_niceness() + NICER_BY;
    let mut builder = Builder::new_multi_thread();
    builder.thread_name("background").on_thread_start(move || set_own_niceness(niceness)).enable_all();
    // A runtime cannot be dropped within another.
    let runtime = Box::leak(Box::new(builder.build()?));
    Ok(runtime.wrap(work).await)
}

#[allow(unsafe_code)]
fn own_niceness() -> i32 {
    // SAFETY: it takes no pointer. On Linux, 0 names the calling thread.
    unsafe { libc::getpriority(PRIO_PROCESS, 0) }
}

#[allow(unsafe_code)]
fn set_own_niceness(niceness: i32) {
    // SAFETY: as above.
    if unsafe { libc::setpriority(PRIO_PROCESS, 0, niceness) } != 0 {
        tracing::debug!("a background thread keeps its priority: {}", io::Error::last_os_error());
    }
}
