//! Rollups, upkeep and snapshots. Other readers of the lake, and crashes, are in the end-to-end tests.

mod past;
mod rolling_up;
mod serving;
mod snapshotting;
mod tidying;
mod time_travel;
mod vacuuming;
