//! Background threads, which run at a lower priority than those that answer requests.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::pin;

use nix::libc::{self, PRIO_PROCESS};

/// The niceness added to a background thread, which then gets a tenth of a busy core.
const NICER_BY: i32 = 10;

thread_local! {
    static IS_BACKGROUND: Cell<bool> = const { Cell::new(false) };
}

/// Puts the calling thread, and the threads and processes that it starts, behind this process's main thread.
#[allow(unsafe_code)]
pub fn lower_priority() {
    IS_BACKGROUND.set(true);
    let main = std::process::id();
    // SAFETY: neither takes a pointer. On Linux, 0 names the calling thread.
    if unsafe { libc::setpriority(PRIO_PROCESS, 0, libc::getpriority(PRIO_PROCESS, main) + NICER_BY) } != 0 {
        tracing::debug!("a thread keeps its priority: {}", io::Error::last_os_error());
    }
}

/// For work that is polled on any thread, and whose blocking calls run on background threads.
pub async fn in_background<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        let before = IS_BACKGROUND.replace(true);
        let progress = work.as_mut().poll(context);
        IS_BACKGROUND.set(before);
        progress
    })
    .await
}

/// Whether the caller is on a background thread, or [`in_background`]. If so, it must hold nothing that a request waits for.
pub fn is_background() -> bool {
    IS_BACKGROUND.get()
}
