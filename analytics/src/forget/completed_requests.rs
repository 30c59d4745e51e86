//! The record of the forget requests that have been applied to the lake. It is stored in the lake, so restoring a
//! backup also restores the older record, and the later requests are applied again.

use std::collections::BTreeSet;

use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use serde::{Deserialize, Serialize};
use spillway_domain::{check_format, to_json};

use crate::{Lake, LakeError, LakeResult, TableName, storage};

pub const REWRITES_FILE: &str = "_rewrites.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Rewrites {
    format: u32,
    /// The requests' ids.
    #[serde(default)]
    pub done: BTreeSet<String>,
}

/// `None` for a lake that release `ac89db0` made, until its first rewrite.
pub async fn rewrites(lake: &Lake) -> LakeResult<Option<Rewrites>> {
    let Some(text) = storage::read(&lake.storage().await?.files(), &REWRITES_FILE.into()).await? else {
        return Ok(None);
    };
    let damaged = |error| LakeError::damaged(format!("the lake's {REWRITES_FILE} is damaged ({error}): delete it"));
    let rewrites: Rewrites = serde_json::from_slice(&text).map_err(damaged)?;
    check_format(format_args!("the lake's {REWRITES_FILE}"), rewrites.format, FORMAT)?;
    Ok(Some(rewrites))
}

pub async fn record_rewrites(lake: &Lake, done: BTreeSet<String>) -> LakeResult<()> {
    let text = to_json(&Rewrites { format: FORMAT, done });
    Ok(lake.storage_to_write().await?.files().put(&REWRITES_FILE.into(), text.into()).await.map(drop)?)
}

/// A lake that has no tables yet needs no first rewrite.
pub(crate) async fn start_record_of_rewrites(lake: &Lake) -> LakeResult<()> {
    if lake.table_names().await?.contains(&TableName::built_in("events")) {
        return Ok(());
    }
    let text = to_json(&Rewrites { format: FORMAT, done: BTreeSet::new() });
    match lake
        .storage_to_write()
        .await?
        .files()
        .put_opts(&REWRITES_FILE.into(), text.into(), PutMode::Create.into())
        .await
    {
        Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
