//! Atomic, durable writes: a file appears whole or not at all, and survives a power cut.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use nix::unistd::syncfs;
use spillway_domain::stores::blobs::Put;
use tempfile::TempPath;

use super::files::{create_private_folder, sync_parent, unless_missing};

/// How often a write starts over because [`Staging::clear`] took its file.
const STAGING_ATTEMPTS: usize = 5;

/// The folder where a file is written before it gets its name.
#[derive(Clone)]
pub struct Staging(PathBuf);

impl Staging {
    pub fn create(folder: &Path) -> io::Result<Self> {
        create_private_folder(folder)?;
        Ok(Self(folder.to_owned()))
    }

    pub fn put_if_absent(&self, file: &Path, contents: &[u8]) -> io::Result<Put> {
        let put =
            if file.try_exists()? { Put::AlreadyThere } else { self.stage(contents, |it| link_if_absent(it, file))? };
        // Even if another writer made the file: that writer may have died before this step.
        sync_parent(file).map(|()| put)
    }

    /// As [`Self::put_if_absent`] for many files, with two syncs in all: one for the contents, then one for the names.
    pub fn put_all_if_absent(&self, files: &[(PathBuf, Bytes)]) -> io::Result<Vec<Put>> {
        // Opened first, since `syncfs` reports only what has failed since then.
        let file_system = File::open(&self.0)?;
        let mut staged = Vec::new();
        for (file, contents) in files {
            let name = (!file.try_exists()?).then(|| self.new_name()).transpose()?;
            name.iter().try_for_each(|name| File::create_new(name)?.write_all(contents))?;
            staged.push((name, file));
        }
        syncfs(&file_system)?;
        let link = |(name, file): (Option<TempPath>, &PathBuf)| {
            name.map_or(Ok(Put::AlreadyThere), |name| link_if_absent(&name, file))
        };
        let puts = staged.into_iter().map(link).collect::<io::Result<_>>()?;
        syncfs(&file_system)?;
        Ok(puts)
    }

    pub fn replace(&self, file: &Path, contents: &[u8]) -> io::Result<()> {
        self.stage(contents, |staged| fs::rename(staged, file))?;
        sync_parent(file)
    }

    /// Removes every staged file. A stalled writer cannot be told from a dead one, so a live writer just starts over.
    pub fn clear(&self) -> io::Result<()> {
        let staged = fs::read_dir(&self.0)?.collect::<io::Result<Vec<_>>>()?;
        staged.iter().try_for_each(|entry| unless_missing(fs::remove_file(entry.path())).map(drop))
    }

    fn stage<T>(&self, contents: &[u8], publish: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let mut attempts = 0;
        loop {
            let staged = self.new_name()?;
            let published = write_synced(&staged, contents).and_then(|()| publish(&staged));
            let removed = unless_missing(staged.close());
            attempts += 1;
            match published {
                Err(error) if error.kind() == ErrorKind::NotFound && attempts < STAGING_ATTEMPTS => {}
                _ => return published.and_then(|outcome| removed.map(|_| outcome)),
            }
        }
    }

    /// The file of that name is removed when the path is dropped.
    fn new_name(&self) -> io::Result<TempPath> {
        TempPath::try_from_path(self.0.join(format!("{:032x}", rand::random::<u128>())))
    }
}

/// Unlike a rename, a link never replaces what got there first.
fn link_if_absent(staged: &Path, file: &Path) -> io::Result<Put> {
    match fs::hard_link(staged, file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(Put::AlreadyThere),
        other => other.map(|()| Put::Stored),
    }
}

fn write_synced(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(contents)?;
    file.sync_all()
}
