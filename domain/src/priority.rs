//! Lets a thread give way to those that answer requests.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::pin;

use nix::libc::{self, PRIO_PROCESS};

/// Beside a thread that never rests, this leaves a tenth of its core.
const NICER_BY: i32 = 10;

thread_local! {
    static GIVES_WAY: Cell<bool> = const { Cell::new(false) };
}

/// Puts the calling thread, and the threads and processes that it starts, behind this process's main thread.
#[allow(unsafe_code)]
pub fn give_way() {
    GIVES_WAY.set(true);
    let main = std::process::id();
    // SAFETY: neither takes a pointer. On Linux, 0 names the calling thread.
    if unsafe { libc::setpriority(PRIO_PROCESS, 0, libc::getpriority(PRIO_PROCESS, main) + NICER_BY) } != 0 {
        tracing::debug!("a thread keeps its priority: {}", io::Error::last_os_error());
    }
}

/// For work that is polled on any thread, and whose blocking calls run on threads that give way.
pub async fn in_background<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        let before = GIVES_WAY.replace(true);
        let progress = work.as_mut().poll(context);
        GIVES_WAY.set(before);
        progress
    })
    .await
}

/// Whether the caller is on a thread that gives way, or [`in_background`]. If so, it must hold nothing that a request waits for.
pub fn gives_way() -> bool {
    GIVES_WAY.get()
}
