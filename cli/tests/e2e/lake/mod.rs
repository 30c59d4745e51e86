//! Upkeep, rollups and snapshots.
