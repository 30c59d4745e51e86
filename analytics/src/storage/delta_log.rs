//! The names in a table's `_delta_log`, and a way to list its end on a disk without reading the whole folder.
//!
//! Each commit lists the log from its own version on. S3 can start a listing at a key, but a folder has no order,
//! and a week of commits is 60,000 files.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path as DiskPath;

use deltalake::kernel::Version;
use object_store::ObjectMeta;
use object_store::path::Path;

pub const LOG_FOLDER: &str = "_delta_log";
pub const LAST_CHECKPOINT: &str = "_last_checkpoint";
/// The number of commits between two checkpoints.
const COMMITS_SOUGHT_PAST_A_GAP: Version = 20;

pub fn commit_name(version: Version) -> String {
    format!("{version:020}.json")
}

pub fn checkpoint_name(version: Version) -> String {
    format!("{version:020}.checkpoint.parquet")
}

/// `_last_checkpoint` is only a hint, so an unreadable one counts as absent.
pub fn parse_last_checkpoint(text: &[u8]) -> Option<Version> {
    serde_json::from_slice::<serde_json::Value>(text).ok()?.get("version")?.as_u64()
}

/// The commits and checkpoints from `version` on, found by asking for each in turn; or `None` if that may miss some.
pub(super) fn list_from(folder: &DiskPath, prefix: &Path, mut version: Version) -> io::Result<Option<Vec<ObjectMeta>>> {
    let describe = |name: String| match fs::metadata(folder.join(&name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.and_then(|file| {
            let (location, last_modified) = (prefix.clone().join(name), file.modified()?.into());
            Ok(Some(ObjectMeta { location, last_modified, size: file.len(), e_tag: None, version: None }))
        }),
    };
    let mut files = Vec::new();
    while let Some(commit) = describe(commit_name(version))? {
        files.extend(describe(checkpoint_name(version))?);
        files.push(commit);
        version += 1;
    }
    // If a lost commit were mistaken for the log's end, it would be written again and later commits would repeat rows.
    if (1..=COMMITS_SOUGHT_PAST_A_GAP).any(|ahead| folder.join(commit_name(version + ahead)).exists()) {
        return Ok(None);
    }
    // Vacuum takes nothing from the last checkpoint on, so a gap beyond that is the log's end.
    let checkpoint = fs::read(folder.join(LAST_CHECKPOINT)).ok().and_then(|text| parse_last_checkpoint(&text));
    Ok(checkpoint.filter(|&checkpoint| checkpoint < version).map(|_| files))
}
