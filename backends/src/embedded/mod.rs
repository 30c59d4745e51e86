//! The embedded profile: everything in one data folder, which several processes may share.

pub mod backup;
mod blobs;
mod data_folder;
mod files;
mod index;
mod log;
mod passes;
mod sqlite;
mod staging;

pub use self::data_folder::{discard_unfinished_backup, init, open};
