//! The embedded profile: everything in one data folder, which several processes may share.

pub mod backup;
mod backup_lock;
mod blobs;
mod data_folder;
mod files;
mod index;
mod log;
mod sqlite;
mod staging;

pub use self::data_folder::{init, open};
