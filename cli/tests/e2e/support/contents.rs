//! Everything that a deployment's stores hold, read past Spillway's own rules, to search for what should not be there.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use arrow::array::AsArray;
use arrow::util::pretty::pretty_format_batches;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use spillway_domain::pack::{Toc, TocEntry};
use spillway_domain::paste::PasteKey;
use spillway_domain::settings::{Cassandra, S3};
use spillway_domain::stores::log::{Position, Topic};

use super::Deployment;
use super::restore::{cassandra, rows_as_json};

/// Files, objects, records and rows, each under the name of its place.
#[derive(Default)]
pub struct Contents(Vec<Item>);

struct Item {
    place: String,
    text: String,
    bytes: usize,
    /// For a pack, the pastes of which it has any bytes, or which it does not mark as erased.
    bodies: Vec<PasteKey>,
}

impl Contents {
    /// Every file of the data folder; or every object, every row, and every record of the topic `pastes`.
    pub async fn of(deployment: &Deployment) -> Self {
        let (mut contents, settings) = (Self::default(), deployment.settings());
        if deployment.is_cluster() {
            contents.add_bucket(&settings.s3, &settings.s3.pastes_bucket, "blobs").await;
            contents.add_bucket(&settings.s3, &settings.s3.lake_bucket, "lake").await;
            contents.add_keyspace(&settings.cassandra).await;
            contents.add_topic(deployment).await;
        } else {
            contents.add_folder(&settings.data_dir, &settings.data_dir);
        }
        contents
    }

    /// The pastes that have a body in any pack.
    pub async fn packed_keys(deployment: &Deployment) -> HashSet<PasteKey> {
        let (mut contents, settings) = (Self::default(), deployment.settings());
        if deployment.is_cluster() {
            contents.add_bucket(&settings.s3, &settings.s3.pastes_bucket, "blobs").await;
        } else {
            contents.add_folder(&settings.data_dir, &settings.data_dir.join("blobs"));
        }
        contents.0.into_iter().flat_map(|item| item.bodies).collect()
    }

    /// The places that hold `text`. Their names start with `blobs/`, `index/`, `lake/` or `log/`.
    pub fn holding(&self, text: &str) -> Vec<&str> {
        self.0.iter().filter(|item| item.text.contains(text)).map(|item| item.place.as_str()).collect()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|item| item.bytes).sum()
    }

    fn add(&mut self, place: String, bytes: &[u8]) {
        let mut text = String::from_utf8_lossy(bytes).into_owned();
        if bytes.starts_with(b"PAR1") {
            text += &decode_parquet(bytes);
        }
        let entries = Toc::decode(&place, bytes).ok().flatten().into_iter().flat_map(|toc| toc.entries);
        let has_bytes = |it: &TocEntry| {
            bytes.iter().take(it.range.end as usize).skip(it.range.start as usize).any(|&byte| byte != 0)
        };
        let bodies = entries.filter(|it| !it.is_erased || has_bytes(it)).map(|it| it.key).collect();
        self.0.push(Item { place, text, bytes: bytes.len(), bodies });
    }

    fn add_folder(&mut self, top: &Path, folder: &Path) {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                self.add_folder(top, &path);
            } else if let Some(bytes) = unless_gone(std::fs::read(&path)) {
                self.add(path.strip_prefix(top).unwrap().display().to_string(), &bytes);
            }
        }
    }

    async fn add_bucket(&mut self, s3: &S3, name: &str, place: &str) {
        let bucket = bucket(s3, name);
        for object in bucket.list(None).try_collect::<Vec<_>>().await.unwrap() {
            let bytes = bucket.get(&object.location).await.unwrap().bytes().await.unwrap();
            self.add(format!("{place}/{}", object.location), &bytes);
        }
    }

    async fn add_keyspace(&mut self, settings: &Cassandra) {
        for (table, rows) in rows_as_json(&cassandra(settings).await, &settings.keyspace).await {
            rows.iter().for_each(|row| self.add(format!("index/{table}"), row.as_bytes()));
        }
    }

    async fn add_topic(&mut self, deployment: &Deployment) {
        let log = deployment.stores().await.log;
        for (partition, held) in log.describe(Topic::Pastes).await.unwrap().held {
            for offset in held {
                let record = log.fetch(Topic::Pastes, Position { partition, offset }).await.unwrap();
                self.add(format!("log/{partition}/{offset}"), &record.unwrap().payload);
            }
        }
    }
}

/// A running worker renames its drafts.
fn unless_gone(read: io::Result<Vec<u8>>) -> Option<Vec<u8>> {
    if read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) { None } else { Some(read.unwrap()) }
}

/// Compression hides the values from a search of the bytes.
fn decode_parquet(bytes: &[u8]) -> String {
    let batches = ParquetRecordBatchReader::try_new(Bytes::copy_from_slice(bytes), 1024).unwrap();
    let batches: Vec<_> = batches.map(Result::unwrap).collect();
    let columns = batches.iter().flat_map(|batch| batch.columns());
    let binaries = columns.filter_map(|column| column.as_binary_opt::<i32>());
    let raw: String = binaries.map(|column| String::from_utf8_lossy(column.value_data())).collect();
    raw + &pretty_format_batches(&batches).unwrap().to_string()
}

pub fn bucket(s3: &S3, name: &str) -> AmazonS3 {
    AmazonS3Builder::new()
        .with_endpoint(s3.endpoint.as_ref().unwrap())
        .with_allow_http(true)
        .with_access_key_id(s3.access_key_id.as_ref().unwrap())
        .with_secret_access_key(&s3.secret_access_key.as_ref().unwrap().0)
        .with_bucket_name(name)
        .build()
        .unwrap()
}
