//! Group commit for new files: the files that are waiting go to the disk together.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::join_all;
use spillway_domain::StoreResult;
use spillway_domain::stores::blobs::Put;
use tokio::sync::{mpsc, oneshot};

use crate::embedded::files::{run_blocking, unavailable, unless_missing};
use crate::embedded::staging::Staging;

const MAX_GROUP_FILES: usize = 256;
/// A group syncs the whole file system, other programs' writes too. For fewer files than this, that does not pay.
const MIN_GROUP_FILES: usize = 8;

pub struct BatchWriter(mpsc::Sender<PutRequest>);

struct PutRequest {
    file: PathBuf,
    contents: Bytes,
    reply: oneshot::Sender<StoreResult<Put>>,
}

impl BatchWriter {
    pub fn start(staging: Staging) -> Self {
        let (sender, mut waiting) = mpsc::channel(MAX_GROUP_FILES);
        tokio::spawn(async move {
            let mut group = Vec::new();
            while waiting.recv_many(&mut group, MAX_GROUP_FILES).await > 0 {
                // A panic fails this group alone.
                AssertUnwindSafe(store(&staging, std::mem::take(&mut group))).catch_unwind().await.ok();
            }
        });
        Self(sender)
    }

    pub async fn put_if_absent(&self, file: PathBuf, contents: Bytes) -> StoreResult<Put> {
        let (reply, outcome) = oneshot::channel();
        // A put that cannot be sent is dropped, and its reply with it.
        self.0.send(PutRequest { file: file.clone(), contents, reply }).await.ok();
        outcome.await.map_err(|_| unavailable(&file, "its writer has stopped"))?
    }
}

/// A group that fails is tried again file by file, so that each file gets its own outcome, and a nearly full disk
/// takes the files that fit.
async fn store(staging: &Staging, group: Vec<PutRequest>) {
    let together = if group.len() >= MIN_GROUP_FILES { store_together(staging.clone(), &group).await } else { None };
    let together = &together;
    let finish = |(index, PutRequest { file, contents, reply }): (usize, PutRequest)| async move {
        let staging = staging.clone();
        let alone = move |file: &Path| staging.put_if_absent(file, &contents);
        let outcome = match together {
            Some(puts) => Ok(puts[index]),
            None => run_blocking(&file, alone).await,
        };
        // The caller may have stopped waiting.
        reply.send(outcome).ok();
    };
    join_all(group.into_iter().enumerate().map(finish)).await;
}

async fn store_together(staging: Staging, group: &[PutRequest]) -> Option<Vec<Put>> {
    let files: Vec<_> = group.iter().map(|put| (put.file.clone(), put.contents.clone())).collect();
    // Clearing the staging folder makes files go missing, and is no fault.
    let stored = run_blocking(&group[0].file, move |_| unless_missing(staging.put_all_if_absent(&files))).await;
    stored.inspect_err(|error| tracing::warn!("storing a group's files one by one: {error}")).ok().flatten()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn a_group_replaces_nothing_and_one_failure_spares_the_rest() {
        for failing in [None, Some(5)] {
            let folder = tempfile::tempdir().unwrap();
            let staged = folder.path().join("staging");
            let writer = BatchWriter::start(Staging::create(&staged).unwrap());
            let file = |n| folder.path().join(if Some(n) == failing { "absent/file".into() } else { format!("{n}") });
            fs::write(file(0), "").unwrap();

            let put = |n| writer.put_if_absent(file(n), format!("text {n}").into());
            let outcomes = join_all((0..2 * MIN_GROUP_FILES).map(put)).await;

            assert_eq!((&outcomes[0], fs::read(file(0)).unwrap()), (&Ok(Put::AlreadyThere), Vec::new()));
            for (n, outcome) in outcomes.iter().enumerate().skip(1) {
                let expected = (Some(n) != failing).then(|| format!("text {n}"));
                assert_eq!((outcome.is_ok(), fs::read_to_string(file(n)).ok()), (expected.is_some(), expected));
            }
            assert!(failing.is_some() || outcomes[1..].iter().all(|outcome| *outcome == Ok(Put::Stored)));
            assert_eq!(fs::read_dir(staged).unwrap().count(), 0);
        }
    }
}
