//! Stores that a backup or a restore has filled, and that nothing has changed since. Only those may be filled again.

use serde::{Deserialize, Serialize};

use crate::stores::documents::Document;
use crate::stores::index::{Collection, Index};
use crate::{StoreError, StoreResult, check_format};

const DOCUMENT: Document<Standby> = Document::new(Collection::System, Standby::NAME);
const STORES_ID: Document<String> = Document::new(Collection::System, Standby::STORES_ID);
const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standby {
    format: u32,
    /// Random for each pass.
    pub pass: String,
    pub is_whole: bool,
    /// For a backup, the id of the stores that it is of.
    pub source: Option<String>,
}

impl Standby {
    pub const NAME: &str = "standby";
    /// The document that tells one set of an install's stores from another, as after a move. No pass copies it.
    pub const STORES_ID: &str = "stores";

    pub async fn stores_id(index: &dyn Index) -> StoreResult<String> {
        STORES_ID.get_or_create(index, random_id(), None).await
    }

    pub async fn load(index: &dyn Index) -> StoreResult<Option<Self>> {
        let found = DOCUMENT.get(index).await?;
        found.iter().try_for_each(|it| check_format("the record of a backup or a restore", it.format, FORMAT))?;
        Ok(found)
    }

    /// For an index that has no install yet.
    pub async fn create(index: &dyn Index) -> StoreResult<()> {
        DOCUMENT.get_or_create(index, Self::unfinished(), None).await.map(drop)
    }

    /// Closes the stores to every other command, and returns the last pass and this one. `None` if they are in use.
    pub async fn begin_pass(index: &dyn Index) -> StoreResult<Option<(Self, Self)>> {
        let (Some(last), next) = (DOCUMENT.revision(index).await?, Self::unfinished()) else { return Ok(None) };
        Ok(DOCUMENT.swap(index, Some(&last), &next, None).await?.then_some((last.value, next)))
    }

    pub async fn finish_pass(self, index: &dyn Index, source: Option<&str>) -> StoreResult<()> {
        let finish = |stored: &mut Option<Self>| match stored {
            Some(stored) if *stored == self => {
                (stored.is_whole, stored.source) = (true, source.map(Into::into));
                Ok(())
            }
            _ => Err(StoreError::refused("another backup or restore has taken over these stores")),
        };
        DOCUMENT.update_if_any(index, finish).await
    }

    /// Refuses stores that are half filled.
    pub async fn check_whole(index: &dyn Index) -> StoreResult<()> {
        Self::load(index).await?.map_or(Ok(()), |it| it.check())
    }

    /// Puts the stores into use, so that no later pass overwrites what happens in them.
    pub async fn take_into_use(index: &dyn Index) -> StoreResult<()> {
        while let Some(found) = DOCUMENT.revision(index).await? {
            found.value.check()?;
            DOCUMENT.delete(index, &found).await?;
        }
        Ok(())
    }

    fn check(&self) -> StoreResult<()> {
        let unfinished = "a restore into these stores has not finished: wait for it, or run `spillway restore` again";
        if self.is_whole { Ok(()) } else { Err(StoreError::refused(unfinished)) }
    }

    fn unfinished() -> Self {
        Self { format: FORMAT, pass: random_id(), is_whole: false, source: None }
    }
}

fn random_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}
