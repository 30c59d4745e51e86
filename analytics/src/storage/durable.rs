//! The local file system, with the fsyncs that object_store leaves out. Without them the log could be trimmed of
//! records whose rows a power cut then takes from the lake.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::{fmt, path};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};

use super::delta_log::{self, LOG_FOLDER};

/// A file has such a name until it is whole. Readers of Delta and Parquet pass over names that start with a dot.
pub const DRAFT_PREFIX: &str = ".draft-";

#[derive(Debug)]
pub struct DurableFolder(LocalFileSystem);

impl DurableFolder {
    /// As in a bucket, a folder disappears when its last file is deleted.
    pub fn new() -> Self {
        Self(LocalFileSystem::new().with_automatic_cleanup(true))
    }
}

impl fmt::Display for DurableFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for DurableFolder {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let overwrite = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return self.0.put_opts(location, payload, options).await,
        };
        on_disk(self.0.path_to_filesystem(location)?, move |file| publish(file, &payload, overwrite)).await?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn put_multipart_opts(&self, at: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        let file = self.0.path_to_filesystem(at)?;
        Ok(Box::new(DurableUpload { parts: self.0.put_multipart_opts(at, options).await?, file }))
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await?;
        on_disk(self.0.path_to_filesystem(to)?, sync_path).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let found = self.0.get_opts(location, options).await?;
        // A crash most often leaves a lost file empty. deltalake would read an empty commit as a valid no-op.
        if found.meta.size == 0 && location.extension() == Some("json") && location.as_ref().contains(LOG_FOLDER) {
            return Err(Error::Generic { store: "the lake's folder", source: format!("{location} is empty").into() });
        }
        Ok(found)
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        let log = prefix.filter(|prefix| prefix.filename() == Some(LOG_FOLDER)).cloned();
        let Some((log, version)) = log.zip(offset.filename().and_then(|name| name.parse().ok())) else {
            return self.0.list_with_offset(prefix, offset);
        };
        let (disk, offset) = (self.0.clone(), offset.clone());
        let listing = async move {
            let prefix = log.clone();
            let found =
                on_disk(disk.path_to_filesystem(&log)?, move |folder| delta_log::list_from(folder, &prefix, version));
            Result::<_>::Ok(match found.await? {
                Some(files) => stream::iter(files).map(Ok).boxed(),
                None => disk.list_with_offset(Some(&log), &offset),
            })
        };
        stream::once(listing).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }
}

/// Only data files come in parts, and nothing names one until it is complete: so it can be synced in place.
#[derive(Debug)]
struct DurableUpload {
    parts: Box<dyn MultipartUpload>,
    file: PathBuf,
}

#[async_trait]
impl MultipartUpload for DurableUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.parts.put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let result = self.parts.complete().await?;
        on_disk(self.file.clone(), sync_path).await?;
        Ok(result)
    }

    async fn abort(&mut self) -> Result<()> {
        self.parts.abort().await
    }
}

/// A commit is visible as soon as its file has its final name, so its bytes must be synced first.
fn publish(file: &path::Path, payload: &PutPayload, overwrite: bool) -> io::Result<()> {
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder, |path| File::create_new(path))?;
    payload.iter().try_for_each(|piece| draft.write_all(piece))?;
    draft.as_file().sync_data()?;
    if overwrite { draft.persist(file) } else { draft.persist_noclobber(file) }?;
    sync_path(file)
}

/// Syncs a file and the folders that may be as new as it is: two of partitions, its table's, and the three above that.
fn sync_path(file: &path::Path) -> io::Result<()> {
    const FILE_AND_FOLDERS: usize = 7;
    file.ancestors().take(FILE_AND_FOLDERS).try_for_each(|path| match File::open(path) {
        // We did not create a folder that we may not read, so it needs no sync.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        opened => opened?.sync_all(),
    })
}

async fn on_disk<T: Send + 'static>(
    file: PathBuf,
    work: impl FnOnce(&path::Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path = file.display().to_string();
    tokio::task::spawn_blocking(move || work(&file)).await?.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Error::AlreadyExists { path, source: error.into() },
        _ => Error::Generic { store: "folder", source: format!("{path}: {error}").into() },
    })
}
