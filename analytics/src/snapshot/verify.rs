//! Checks a snapshot against its manifest.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::manifest::checksum;
use super::{FILES_AT_ONCE, MANIFEST, Manifest, SnapshotName, Snapshots, folder, no_such_snapshot, within};
use crate::{Lake, LakeResult};

/// Reads every file. Returns the manifest, and a line for each file that is missing, changed or not named in it.
pub async fn verify_snapshot(lake: &Lake, name: &SnapshotName) -> LakeResult<(Manifest, Vec<String>)> {
    let manifest = Snapshots(lake).manifest(name).await?.ok_or_else(|| no_such_snapshot(name))?;
    let store = &lake.storage().await?.files();
    let mut checks = Vec::new();
    for file in manifest.files() {
        checks.push(async move {
            match checksum(store, &within(name, &file.path)?).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => LakeResult::Ok((!file.matches(&found?)).then(|| format!("{} has changed", file.path))),
            }
        });
    }
    let changed: Vec<Option<String>> = stream::iter(checks).buffered(FILES_AT_ONCE).try_collect().await?;
    let mut faults = misplaced_files(lake, &manifest).await?;
    faults.extend(changed.into_iter().flatten());
    Ok((manifest, faults))
}

/// A line for each file that only one of the manifest and the folder has.
pub(super) async fn misplaced_files(lake: &Lake, manifest: &Manifest) -> LakeResult<Vec<String>> {
    let prefix = format!("{}/", folder(&manifest.name));
    let contents = Snapshots(lake).contents(&manifest.name).await?;
    let present: BTreeSet<&str> = contents.iter().filter_map(|path| path.as_ref().strip_prefix(&prefix)).collect();
    let named: BTreeSet<&str> = manifest.files().map(|file| file.path.as_str()).collect();
    // Readers pass over names that start with a dot, such as those a file manager leaves.
    let is_read = |path: &str| path != MANIFEST && !path.split('/').any(|part| part.starts_with('.'));
    let missing = named.difference(&present).map(|path| format!("{path} is missing"));
    let strays = present.difference(&named).filter(|path| is_read(path));
    Ok(missing.chain(strays.map(|path| format!("{path} is not in the manifest"))).collect())
}
