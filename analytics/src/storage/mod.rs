//! Where the lake's files are: a folder or a bucket, stamped with its format and its install.

mod credentials;
mod delta_log;
mod durable;
mod parquet_file;
mod s3;

use std::sync::Arc;

use bytes::Bytes;
use deltalake::logstore::{LogStoreRef, StorageConfig, default_logstore};
use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use spillway_domain::install::Stamp;
use spillway_domain::settings::{Profile, Settings};
use spillway_domain::{Cause, StoreError, to_json};
use url::Url;

pub use self::delta_log::{LAST_CHECKPOINT, LOG_FOLDER};
pub(crate) use self::delta_log::{checkpoint_name, commit_name, parse_last_checkpoint};
pub(crate) use self::durable::DRAFT_PREFIX;
use self::durable::DurableFolder;
pub(crate) use self::parquet_file::StoredFile;
use crate::{LakeError, LakeResult};

const FORMAT: u32 = 1;
const PROBE_FILE: &str = "_conditional_write_probe";

pub(crate) struct Storage {
    /// Delta and DataFusion name files from the root of the file system or bucket.
    root_store: Arc<dyn ObjectStore>,
    /// Ends with a slash.
    url: Url,
    prefix: Path,
    stamp: Stamp,
}

impl Storage {
    /// Makes no request to the bucket.
    pub fn new(settings: &Settings, install_id: &str) -> LakeResult<Self> {
        let (root_store, url): (Arc<dyn ObjectStore>, Url) = match settings.profile {
            Profile::Embedded => (Arc::new(DurableFolder::new()), folder_url(&settings.data_dir.join("lake"))?),
            Profile::Cluster => s3::bucket(&settings.s3)?,
        };
        let prefix = Path::from_url_path(url.path()).map_err(|error| LakeError::Invalid(Cause::within(&url, error)))?;
        Ok(Self { root_store, url, prefix, stamp: Stamp { format: FORMAT, install: install_id.to_owned() } })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn root_store(&self) -> Arc<dyn ObjectStore> {
        self.root_store.clone()
    }

    /// The lake's files, with paths relative to the lake's root.
    pub fn files(&self) -> impl ObjectStore + use<> {
        PrefixStore::new(self.root_store(), self.prefix.clone())
    }

    /// A file's location for other programs: a path, or an `s3://` URL.
    pub fn location(&self, path: &Path) -> String {
        match self.url.scheme() {
            "file" => format!("/{}/{path}", self.prefix),
            _ => format!("{}{path}", self.url),
        }
    }

    pub fn delta_log(&self, folder: &str) -> LogStoreRef {
        let url = self.url.join(&format!("{folder}/")).expect("a table's name is a valid path segment");
        let files = PrefixStore::new(self.root_store(), self.prefix.clone().join(folder));
        default_logstore(Arc::new(files), self.root_store(), &url, &StorageConfig::default())
    }

    pub async fn stamp(&self) -> LakeResult<()> {
        if self.read_stamp().await?.is_none() {
            self.create(Stamp::FILE, to_json(&self.stamp).into()).await?;
        }
        Ok(())
    }

    pub async fn check_stamp(&self) -> LakeResult<()> {
        let place = format!("the lake at {}", self.url);
        let missing = || StoreError::refused(format!("{place} is not set up: run `spillway init`"));
        let found = self.read_stamp().await?.ok_or_else(missing)?;
        if serde_json::from_slice::<serde_json::Value>(&found).is_err() {
            let file = Stamp::FILE;
            return Err(LakeError::damaged(format!(
                "the lake's {file} is damaged: delete it, and run `spillway init`"
            )));
        }
        Ok(self.stamp.check(&place, &found).map(drop)?)
    }

    /// Commits depend on `If-None-Match`, which some S3 servers silently ignore.
    pub async fn check_conditional_writes(&self) -> LakeResult<()> {
        if self.create(PROBE_FILE, "first".into()).await? && self.create(PROBE_FILE, "second".into()).await? {
            return Err(LakeError::Store(StoreError::refused(format!(
                "the S3 server behind {} ignores conditional writes (If-None-Match), so commits could overwrite each \
                 other: use a server that honours them",
                self.url
            ))));
        }
        Ok(())
    }

    pub async fn read_stamp(&self) -> LakeResult<Option<Bytes>> {
        read(&self.files(), &Stamp::FILE.into()).await
    }

    /// Writes a file unless it exists, and says whether it did.
    async fn create(&self, name: &str, content: PutPayload) -> LakeResult<bool> {
        match self.files().put_opts(&name.into(), content, PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

/// A small file, if it exists.
pub(crate) async fn read(store: &dyn ObjectStore, file: &Path) -> LakeResult<Option<Bytes>> {
    match store.get(file).await {
        Ok(found) => Ok(Some(found.bytes().await?)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Deletes those of these files that exist.
pub(crate) async fn delete(store: &dyn ObjectStore, files: Vec<Path>) -> LakeResult<()> {
    let mut outcomes = store.delete_stream(stream::iter(files).map(Ok).boxed());
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn folder_url(folder: &std::path::Path) -> LakeResult<Url> {
    let absolute = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    let absolute = absolute.map_err(|error| LakeError::unavailable(Cause::within(folder.display(), error)))?;
    Ok(Url::from_directory_path(absolute).expect("a canonical path is absolute"))
}
