//! Group commit for new files: those that are waiting go to the disk together.

use std::path::PathBuf;

use bytes::Bytes;
use spillway_domain::StoreResult;
use tokio::sync::{mpsc, oneshot};

use super::files::{Staging, unavailable};

const LARGEST_GROUP: usize = 256;
/// A group syncs the whole file system, other programs' writes too. For fewer files than this, that does not pay.
const SMALLEST_GROUP: usize = 8;

pub struct Porter(mpsc::Sender<Put>);

struct Put {
    file: PathBuf,
    contents: Bytes,
    reply: oneshot::Sender<StoreResult<()>>,
}

impl Porter {
    pub fn start(staging: Staging) -> Self {
        let (sender, mut waiting) = mpsc::channel(LARGEST_GROUP);
        tokio::spawn(async move {
            let mut group = Vec::new();
            while waiting.recv_many(&mut group, LARGEST_GROUP).await > 0 {
                let (staging, group) = (staging.clone(), std::mem::take(&mut group));
                // If it panics, its callers hear of that through their dropped replies.
                tokio::task::spawn_blocking(move || store(&staging, group)).await.ok();
            }
        });
        Self(sender)
    }

    pub async fn put_if_absent(&self, file: PathBuf, contents: Bytes) -> StoreResult<()> {
        let (reply, outcome) = oneshot::channel();
        // A put that cannot be sent is dropped, and its reply with it.
        self.0.send(Put { file: file.clone(), contents, reply }).await.ok();
        outcome.await.map_err(|_| unavailable(&file, "its writer has stopped"))?
    }
}

/// A group that fails is tried again a file at a time, so that each gets its own outcome, and a disk with room for
/// some takes those.
fn store(staging: &Staging, group: Vec<Put>) {
    let files = group.iter().map(|put| (put.file.as_path(), put.contents.as_ref()));
    let is_stored = group.len() >= SMALLEST_GROUP && staging.put_all_if_absent(files).is_ok();
    for Put { file, contents, reply } in group {
        let outcome = if is_stored { Ok(()) } else { staging.put_if_absent(&file, &contents) };
        // The caller may have stopped waiting.
        reply.send(outcome.map_err(|error| unavailable(&file, error))).ok();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_group_replaces_nothing_and_one_failure_spares_the_rest() {
        for doomed in [None, Some(5)] {
            let folder = tempfile::tempdir().unwrap();
            let staged = folder.path().join("staging");
            let porter = Porter::start(Staging::create(&staged).unwrap());
            let file = |n| folder.path().join(if Some(n) == doomed { "absent/file".into() } else { format!("{n}") });
            fs::write(file(0), "").unwrap();

            let put = |n| porter.put_if_absent(file(n), format!("text {n}").into());
            let outcomes = join_all((0..2 * SMALLEST_GROUP).map(put)).await;

            assert_eq!(fs::read(file(0)).unwrap(), b"");
            for (n, outcome) in outcomes.iter().enumerate().skip(1) {
                let expected = (Some(n) != doomed).then(|| format!("text {n}"));
                assert_eq!((outcome.is_ok(), fs::read_to_string(file(n)).ok()), (expected.is_some(), expected));
            }
            assert_eq!(fs::read_dir(staged).unwrap().count(), 0);
        }
    }
}
