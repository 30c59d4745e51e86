//! `manifest.json`: where a snapshot came from and what it holds.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use jiff::Timestamp;
use jiff::civil::Date;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use spillway_domain::check_format;

use super::SnapshotName;
use crate::forget::Aliases;
use crate::{LakeError, LakeResult, TableName};

pub(super) const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub name: SnapshotName,
    pub created_at: Timestamp,
    /// When it was last rewritten to forget a user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten_at: Option<Timestamp>,
    pub tables: BTreeMap<TableName, SnapshotTable>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotTable {
    /// The version of the Delta table.
    pub version: u64,
    pub rows: u64,
    /// The last day that is complete. Later days hold only the rows that had arrived when the snapshot was taken.
    pub last_closed_day: Option<Date>,
    pub columns: Vec<String>,
    /// With `copies`, tells which columns hold user names after the table is dropped. Release `ac89db0` wrote neither.
    #[serde(default)]
    pub imported: Option<bool>,
    #[serde(default, skip_serializing_if = "Aliases::is_empty")]
    pub copies: Aliases,
    pub files: Vec<SnapshotFile>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotFile {
    /// Relative to the snapshot's folder.
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    pub sha256: String,
    /// Set during a rewrite, when the stored file may match either this entry or its replacement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Box<SnapshotFile>>,
}

impl SnapshotFile {
    pub(super) fn matches(&self, sha256: &str) -> bool {
        self.sha256 == sha256 || self.replacement.as_ref().is_some_and(|new| new.sha256 == sha256)
    }
}

impl Manifest {
    pub fn files(&self) -> impl Iterator<Item = &SnapshotFile> {
        self.tables.values().flat_map(|table| &table.files)
    }

    pub(super) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("a manifest is plain data with text keys")
    }

    pub(super) fn parse(name: &SnapshotName, text: &[u8]) -> LakeResult<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = |error: serde_json::Error| {
            LakeError::invalid(format!(
                "the manifest of the snapshot `{name}` is damaged ({error}): restore or `rm` it"
            ))
        };
        let Versioned { format } = serde_json::from_slice(text).map_err(damaged)?;
        check_format(format_args!("the snapshot `{name}`"), format, FORMAT)?;
        // The name comes from the folder, which someone may have renamed.
        Ok(Self { name: name.clone(), ..serde_json::from_slice(text).map_err(damaged)? })
    }
}

/// The file's SHA-256, as `sha256sum` prints it.
pub(super) async fn checksum(store: &dyn ObjectStore, file: &Path) -> object_store::Result<String> {
    let (mut pieces, mut hasher) = (store.get(file).await?.into_stream(), Sha256::new());
    while let Some(piece) = pieces.try_next().await? {
        hasher.update(&piece);
    }
    Ok(in_hex(hasher))
}

pub(super) fn checksum_of(contents: &[u8]) -> String {
    in_hex(Sha256::new_with_prefix(contents))
}

fn in_hex(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
