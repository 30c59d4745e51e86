//! Nothing lost, nothing twice, and gone means gone, whatever fails. `docs/reliability.md` ties each test to its promise.

mod disk;
mod endurance;
mod erasing;
#[cfg(debug_assertions)]
mod failpoints;
mod harness;
mod misfits;
mod operations;
