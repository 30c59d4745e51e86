//! Nothing lost, nothing twice, and gone means gone, whatever fails. `docs/reliability.md` ties each test to its promise.

mod altered_stores;
mod disk;
mod endurance;
mod erasing;
#[cfg(debug_assertions)]
mod failpoints;
mod harness;
mod operations;
mod revisions;
