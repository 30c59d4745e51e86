//! Threads of a lower priority than those that answer requests.
//!
//! An upload passes through several threads, and on a busy core would wait behind a worker's Parquet at each of them.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use spillway_domain::runtime::priority;
use tokio::runtime::{Builder, Runtime};
use tokio_util::context::TokioContext;

/// The background threads outlive their work, since requests may still use connections that the threads opened.
static RUNTIMES: Mutex<Vec<Runtime>> = Mutex::new(Vec::new());

/// Runs `work`, and puts the tasks that it spawns on the background threads.
pub async fn run<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let mut builder = Builder::new_multi_thread();
    builder.thread_name("background").on_thread_start(priority::lower_priority).enable_all();
    let runtime = builder.build()?;
    let work = TokioContext::new(work, runtime.handle().clone());
    RUNTIMES.lock().unwrap().push(runtime);
    Ok(priority::in_background(work).await)
}

/// Drops the tasks that are left, so that they remove their temporary files.
pub fn shut_down(longest: Duration) {
    for runtime in RUNTIMES.lock().unwrap().drain(..) {
        runtime.shutdown_timeout(longest);
    }
}
