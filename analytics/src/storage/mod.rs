//! Where the lake's files are: a folder or a bucket, stamped with its format and its install.

mod credentials;
mod durable;
mod s3;

use std::sync::Arc;

use deltalake::logstore::{LogStoreRef, StorageConfig, default_logstore};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use spillway_domain::StoreError;
use spillway_domain::index::to_document;
use spillway_domain::install::Stamp;
use spillway_domain::settings::{Profile, Settings};
use url::Url;

use self::durable::DurableFolder;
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
    /// Does not reach the bucket.
    pub fn new(settings: &Settings, install_id: &str) -> LakeResult<Self> {
        let (root_store, url): (Arc<dyn ObjectStore>, Url) = match settings.profile {
            Profile::Embedded => (Arc::new(DurableFolder::default()), folder_url(&settings.data_dir.join("lake"))?),
            Profile::Cluster => s3::bucket(&settings.s3)?,
        };
        let prefix = Path::from_url_path(url.path()).map_err(|error| LakeError::Invalid(format!("{url}: {error}")))?;
        Ok(Self { root_store, url, prefix, stamp: Stamp { format: FORMAT, install: install_id.to_owned() } })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn root_store(&self) -> Arc<dyn ObjectStore> {
        self.root_store.clone()
    }

    /// The lake's files, named from its own top.
    pub fn files(&self) -> impl ObjectStore {
        PrefixStore::new(self.root_store(), self.prefix.clone())
    }

    pub fn delta_log(&self, folder: &str) -> LogStoreRef {
        let url = self.url.join(&format!("{folder}/")).expect("a table's name is a valid path segment");
        let files = PrefixStore::new(self.root_store(), self.prefix.clone().join(folder));
        default_logstore(Arc::new(files), self.root_store(), &url, &StorageConfig::default())
    }

    /// Stamps the lake unless it has a stamp.
    pub async fn stamp(&self) -> LakeResult<()> {
        if self.read_stamp().await?.is_none() {
            self.create(Stamp::FILE, to_document(&self.stamp).into()).await?;
        }
        Ok(())
    }

    pub async fn check_stamp(&self) -> LakeResult<()> {
        let place = format!("the lake at {}", self.url);
        let missing = || StoreError::Refused(format!("{place} is not set up: run `spillway init`"));
        Ok(self.stamp.check(&place, &self.read_stamp().await?.ok_or_else(missing)?)?)
    }

    /// Commits rest on `If-None-Match`, which some S3 servers ignore without a word.
    pub async fn check_conditional_writes(&self) -> LakeResult<()> {
        if self.create(PROBE_FILE, "first".into()).await? && self.create(PROBE_FILE, "second".into()).await? {
            return Err(LakeError::Store(StoreError::Refused(format!(
                "the S3 server behind {} ignores conditional writes (If-None-Match), so commits could overwrite each \
                 other: use a server that honours them",
                self.url
            ))));
        }
        Ok(())
    }

    async fn read_stamp(&self) -> LakeResult<Option<bytes::Bytes>> {
        match self.files().get(&Stamp::FILE.into()).await {
            Ok(found) => Ok(Some(found.bytes().await?)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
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

fn folder_url(folder: &std::path::Path) -> LakeResult<Url> {
    let absolute = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    let absolute = absolute.map_err(|error| LakeError::unavailable(format!("{}: {error}", folder.display())))?;
    Ok(Url::from_directory_path(absolute).expect("a canonical path is absolute"))
}
