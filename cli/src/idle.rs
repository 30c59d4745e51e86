//! Unmaps the program's code while a service is idle.
//!
//! The kernel maps code in blocks, and keeps a block mapped once any of it has run. So what ran once, at start-up or in upkeep,
//! would count as resident for ever. The pages stay in the kernel's cache, from which a block that runs again is mapped.

use std::convert::Infallible;
use std::ffi::c_void;
use std::time::Duration;

use nix::libc;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const CHECK_EVERY: Duration = Duration::from_secs(45);
/// Under this much CPU time between two checks, 2% of a core, the process is idle.
const IDLE_BELOW_MILLIS: i64 = 900;

pub async fn unmap_code_when_idle() -> Infallible {
    let mut used = cpu_millis();
    loop {
        tokio::time::sleep(CHECK_EVERY).await;
        let before = std::mem::replace(&mut used, cpu_millis());
        if used - before < IDLE_BELOW_MILLIS {
            unmap_code();
        }
    }
}

fn cpu_millis() -> i64 {
    getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| (usage.user_time() + usage.system_time()).num_milliseconds())
}

#[allow(unsafe_code)]
fn unmap_code() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let ours = unmap_code as *const () as usize;
    let range_of = |line: &str| {
        let (start, end) = line.split_once(" r-xp ")?.0.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    if let Some(code) = maps.lines().filter_map(range_of).find(|range| range.contains(&ours)) {
        // SAFETY: the mapping is of the program's file and is never written, so each page comes back as it was.
        unsafe { libc::madvise(code.start as *mut c_void, code.len(), libc::MADV_DONTNEED) };
    }
}
