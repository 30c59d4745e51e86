//! The traits of the four stores, which `backends` implements once for each profile.

pub mod blobs;
pub mod cache;
pub mod documents;
pub mod index;
pub mod log;

use std::sync::Arc;

use self::blobs::Blobs;
use self::cache::Cache;
use self::documents::Document;
use self::index::{Collection, Index};
use self::log::Log;
use crate::install::Install;

/// Which install the index belongs to.
pub const INSTALL: Document<Install> = Document::new(Collection::System, Install::NAME);

#[derive(Clone)]
pub struct Stores {
    pub log: Arc<dyn Log>,
    pub blobs: Arc<dyn Blobs>,
    pub index: Arc<dyn Index>,
    pub cache: Arc<dyn Cache>,
    pub install: Install,
}
