//! Rollups, upkeep and snapshots. Other readers of the lake, and crashes, are in the end-to-end tests.

mod backdated_events;
mod compacting;
mod loading;
mod rolling_up;
mod snapshotting;
mod statistics;
mod time_travel;
mod vacuuming;
