//! The folder in which the client keeps what it must not lose, for its user's eyes only.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use etcetera::BaseStrategy;

/// `$XDG_STATE_HOME/spillway`, or `~/.local/state/spillway`.
pub fn folder() -> anyhow::Result<PathBuf> {
    let folders = etcetera::choose_base_strategy().context("cannot find a home folder for delete tokens")?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("spillway"))
}

/// Opens a file in that folder for writing, and makes both if need be.
pub fn open(file: &Path) -> std::io::Result<fs::File> {
    file.parent().map_or(Ok(()), |folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))?;
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(file)
}

/// A reader sees the old file or the new, whole.
pub fn replace(file: &Path, contents: &[u8]) -> anyhow::Result<()> {
    let draft = file.with_added_extension("new");
    let mut opened = open(&draft)?;
    opened.write_all(contents)?;
    opened.sync_all()?;
    Ok(fs::rename(draft, file)?)
}

/// For an error with this folder, which must not fail a command that can do without it.
pub fn warn(error: anyhow::Error) {
    eprintln!("warning: {error:#}");
}
