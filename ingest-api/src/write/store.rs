//! Makes an upload or an edit durable: large files go to the blobs, the rest to the log, and then it gets its row.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::OptionFuture;
use jiff::Timestamp;
use spillway_domain::files::{File, MAX_INLINE_BYTES, Manifest};
use spillway_domain::lifecycle::{KeyService, store_files};
use spillway_domain::paste::{self, LinkCipher, LinkKey, Paste, PasteId, PasteKey, RevisionOf};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::stores::index::{Erasure, PasteRow};
use spillway_domain::stores::log::Topic;
use spillway_domain::{Stores, UserName, Visibility, time};

use super::content::Content;
use crate::backpressure::Backlogs;
use crate::http::{HttpResult, Problem};

/// All of a paste that follows neither from its key nor from its content.
pub struct Description {
    pub owner: Option<UserName>,
    pub title: Option<String>,
    pub syntax: Option<String>,
    pub visibility: Visibility,
    pub burn: bool,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revision_of: Option<RevisionOf>,
}

pub struct PasteStore {
    pub stores: Stores,
    backlogs: Arc<Backlogs>,
    keys: KeyService,
    link_cipher: LinkCipher,
}

impl PasteStore {
    pub fn new(stores: &Stores, keys: KeyService, backlogs: Arc<Backlogs>) -> Self {
        Self { stores: stores.clone(), backlogs, keys, link_cipher: LinkCipher::new(&stores.install) }
    }

    pub(super) async fn write(&self, description: Description, content: &Content) -> HttpResult<PasteRow> {
        self.backlogs.admit(Topic::Pastes)?;
        let (id, key) = self.keys.take().await?;
        Failpoint::WriteKeyTaken.reach();
        let blank = self.describe(id, key, description, content);
        let with_files = |paste| Paste { files_size: Some(content.size() as u32), ..paste };
        match content {
            Content::Text(body) => self.append(blank, body.clone()).await,
            Content::Encrypted(body) if body.len() <= MAX_INLINE_BYTES => self.append(blank, body.clone()).await,
            Content::Files(files) if content.size() <= MAX_INLINE_BYTES => {
                self.append(with_files(blank), Manifest::encode_inline(files)).await
            }
            // Boxed, so that a plain upload does not carry their state.
            Content::Files(files) => Box::pin(self.store_then_append(with_files(blank), files)).await,
            Content::Encrypted(bytes) => {
                let file = File { name: "encrypted.json".into(), bytes: bytes.clone() };
                Box::pin(self.store_then_append(with_files(blank), &[file])).await
            }
        }
    }

    /// The paste, as yet with no body.
    fn describe(&self, id: PasteId, key: PasteKey, description: Description, content: &Content) -> Paste {
        let Description { owner, title, syntax, visibility, burn, created_at, expires_at, revision_of } = description;
        Paste {
            id,
            key,
            link: if visibility == Visibility::Public { LinkKey::Short(key) } else { self.link_cipher.lengthen(key) },
            owner,
            title,
            syntax,
            visibility,
            burn,
            size: 0,
            checksum: Default::default(),
            created_at,
            expires_at,
            is_encrypted: matches!(content, Content::Encrypted(_)),
            files_size: None,
            revision_of,
        }
    }

    /// If the node crashes in between, the files are erased at their expiry, or when reconciling finds them.
    async fn store_then_append(&self, paste: Paste, files: &[File]) -> HttpResult<PasteRow> {
        let (key, created_at) = (paste.key, paste.created_at);
        let erase_at = |due| self.stores.index.queue_erasure(Erasure::of_orphan(due, key, created_at));
        OptionFuture::from(paste.expires_at.map(erase_at)).await.transpose()?;
        let outcome = async {
            let manifest = store_files(&self.stores, key, created_at, files).await?;
            Failpoint::WriteFilesStored.reach();
            self.append(paste, manifest.ok_or(Problem::invalid("the paste expired while it was being stored"))?).await
        };
        let outcome = outcome.await;
        if outcome.is_err() {
            // The sweeper leaves the files alone if the paste has come into being after all.
            erase_at(time::now()).await.ok();
        }
        outcome
    }

    async fn append(&self, paste: Paste, body: Bytes) -> HttpResult<PasteRow> {
        let Stores { log, index, .. } = &self.stores;
        let size = body.len().try_into().expect("the size limit was checked");
        let paste = Paste { size, checksum: paste::checksum(&body), ..paste };
        let position = log.append(Topic::Pastes, paste.encode(body)).await?;
        Failpoint::WriteAppended.reach();
        let row = PasteRow::new(paste, position);
        // The paste writer queues the expiry too. This entry shows as overdue even while the writer is stopped.
        let erasure = row.paste.expires_at.map(|due| index.queue_erasure(row.erasure(due)));
        let (inserted, queued) = tokio::join!(index.insert(&row), OptionFuture::from(erasure));
        inserted.and(queued.transpose())?;
        Failpoint::WriteIndexed.reach();
        Ok(row)
    }
}
