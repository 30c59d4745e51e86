//! Copies files that others are adding and deleting, but never change in place.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::embedded::files::unless_missing;

/// Each pass copies only what changed during the last, so the passes get short.
const MAX_PASSES: usize = 200;

type Listing = BTreeMap<PathBuf, (u64, SystemTime)>;

/// Copies the file or folder `name` as it was at one moment: between two listings that agree.
pub fn tree(from: &Path, to: &Path, name: &Path) -> io::Result<()> {
    let mut copied = Listing::new();
    for _ in 0..MAX_PASSES {
        let mut found = Listing::new();
        list(from, name, &mut found)?;
        if found == copied {
            return Ok(());
        }
        for gone in copied.keys().filter(|path| !found.contains_key(*path)) {
            unless_missing(fs::remove_file(to.join(gone)))?;
        }
        for (path, _) in found.iter().filter(|(path, state)| copied.get(*path) != Some(state)) {
            fs::create_dir_all(to.join(path).parent().unwrap_or(to))?;
            file(&from.join(path), &to.join(path))?;
        }
        copied = found;
    }
    Err(io::Error::other(format!("{} changes too often to be copied: try again", from.join(name).display())))
}

/// Copies a file unless it is missing. Its modification time is kept, since Delta dates a table's versions by that.
pub fn file(from: &Path, to: &Path) -> io::Result<()> {
    let Some(mut original) = unless_missing(File::open(from))? else { return Ok(()) };
    let mut copy = File::create(to)?;
    io::copy(&mut original, &mut copy)?;
    copy.set_modified(original.metadata()?.modified()?)
}

fn list(root: &Path, path: &Path, found: &mut Listing) -> io::Result<()> {
    let Some(metadata) = unless_missing(fs::metadata(root.join(path)))? else { return Ok(()) };
    if !metadata.is_dir() {
        found.insert(path.to_owned(), (metadata.len(), metadata.modified()?));
        return Ok(());
    }
    for entry in unless_missing(fs::read_dir(root.join(path)))?.into_iter().flatten() {
        let name = entry?.file_name();
        if !is_draft(&name.to_string_lossy()) {
            list(root, &path.join(name), found)?;
        }
    }
    Ok(())
}

/// A file that is still being written is named `.draft-…` or `…#1`.
fn is_draft(name: &str) -> bool {
    name.starts_with(".draft-") || name.rsplit_once('#').is_some_and(|(_, number)| number.parse::<u64>().is_ok())
}
