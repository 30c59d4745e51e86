//! Atomic, durable writes: a file appears whole or not at all, and survives a power cut.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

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

    pub fn put_if_absent(&self, file: &Path, contents: &[u8]) -> io::Result<()> {
        // Unlike a rename, a link never replaces what got there first.
        self.stage(contents, |staged| match fs::hard_link(staged, file) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome,
        })?;
        sync_parent(file)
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

fn write_synced(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(contents)?;
    file.sync_all()
}
