//! Lets a thread give way to those that answer requests.

use std::io;

use nix::libc::{self, PRIO_PROCESS};

/// Beside a thread that never rests, this leaves a tenth of its core.
const NICER_BY: i32 = 10;

/// Puts the calling thread, and those that it starts, behind this process's main thread.
pub fn give_way() {
    give_way_to(std::process::id());
}

/// The same, behind another process's.
#[allow(unsafe_code)]
pub fn give_way_to(process: u32) {
    // SAFETY: neither takes a pointer. On Linux, 0 names the calling thread.
    if unsafe { libc::setpriority(PRIO_PROCESS, 0, libc::getpriority(PRIO_PROCESS, process) + NICER_BY) } != 0 {
        tracing::debug!("a thread keeps its priority: {}", io::Error::last_os_error());
    }
}
