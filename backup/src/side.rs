//! What the stages of a pass work with.

use spillway_analytics::{Lake, LakeResult};
use spillway_domain::Stores;
use spillway_domain::settings::Settings;

use crate::manifest::Manifest;
use crate::report::{Faults, Progress};

/// One set of stores.
pub struct Side {
    pub stores: Stores,
    pub lake: Lake,
}

impl Side {
    pub fn new(stores: Stores, settings: &Settings) -> LakeResult<Self> {
        Ok(Self { lake: Lake::new(settings, &stores.install)?, stores })
    }
}

pub struct Sides<'a> {
    pub source: &'a Side,
    pub target: &'a Side,
    /// Whichever of the two is the backup. It is quick to read, and nothing else changes it.
    pub backup: &'a Side,
    /// What the target has been given.
    pub manifest: &'a Manifest,
    /// What the source was given, if it is a backup that nothing has changed since.
    pub checksums: Option<&'a Manifest>,
    pub progress: &'a dyn Progress,
    pub faults: &'a Faults,
}

impl Sides<'_> {
    pub fn is_backing_up(&self) -> bool {
        std::ptr::eq(self.backup, self.target)
    }
}
