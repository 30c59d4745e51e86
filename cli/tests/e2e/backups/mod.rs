//! Backups, restores, and moving an install from one profile to the other.

mod killing;
mod moving;
mod own_tools;
mod restoring;
mod taking;

use std::fs;
use std::path::PathBuf;

use crate::support::{Deployment, Stack};

impl Deployment {
    /// The install in another folder beside this one's, such as a backup.
    fn at(&self, folder: &str) -> Self {
        self.with("profile", "embedded").with("data_dir", self.path(folder))
    }

    /// Stores of the same profile that hold nothing.
    fn blank(&self) -> Self {
        if self.is_cluster() { Self::on(&Stack::shared()) } else { Self::embedded() }
    }

    /// Its path in full, for another deployment's command.
    fn backup_path(&self) -> String {
        self.path("backup").display().to_string()
    }
}

/// Every file under a folder, in order.
fn files_in(folder: PathBuf) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files_in(path) } else { vec![path] }).collect()
}
