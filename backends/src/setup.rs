//! Which install new stores are given.

use spillway_domain::install::Install;
use spillway_domain::standby::Standby;
use spillway_domain::stores::INSTALL;
use spillway_domain::stores::index::Index;
use spillway_domain::{StoreError, StoreResult};

#[derive(Clone, Copy)]
pub enum Setup<'a> {
    NewInstall,
    /// The stores are to be filled with a copy of this one.
    Standby(&'a Install),
}

impl Setup<'_> {
    /// For an index that was found to have no install. Another process may give it one first.
    pub async fn create_install(self, index: &dyn Index) -> StoreResult<Install> {
        let Self::Standby(install) = self else { return INSTALL.get_or_create(index, Install::random(), None).await };
        Standby::create(index).await?;
        INSTALL.get_or_create(index, install.clone(), None).await
    }

    pub fn check(self, found: &Install) -> StoreResult<()> {
        match self {
            Self::Standby(wanted) if wanted != found => Err(StoreError::refused(format!(
                "these stores are in use by install {}, and this is a copy of install {}: name empty ones",
                found.id, wanted.id
            ))),
            _ => Ok(()),
        }
    }
}
