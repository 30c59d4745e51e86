//! Storing a paste's body, so that a late write neither undoes an erasure nor leaves another paste's bytes there.

use bytes::Bytes;

use crate::paste::Paste;
use crate::stores::blobs::Put;
use crate::stores::index::{Index, PasteState};
use crate::{StoreError, StoreResult, Stores, time};

/// Succeeds only once the blobs hold bytes with this paste's checksum, or the paste is gone: an existing object may
/// hold other bytes. The paste's row must have been written.
pub async fn store_body(Stores { blobs, index, .. }: &Stores, paste: &Paste, body: Bytes) -> StoreResult<()> {
    if blobs.put_if_absent(paste.key, body.clone()).await? == Put::Stored
        || blobs.get(paste.key).await?.is_some_and(|found| paste.matches(&found))
        || !is_alive(&**index, paste).await?
    {
        return Ok(());
    }
    // The index gives the key to this paste, so no link leads to the existing object, and it can be overwritten.
    blobs.replace(paste.key, body).await?;
    if !is_alive(&**index, paste).await? {
        blobs.erase(paste.key).await?;
    }
    Ok(())
}

async fn is_alive(index: &dyn Index, paste: &Paste) -> StoreResult<bool> {
    match index.find(paste.key).await? {
        PasteState::Stored(row) if row.paste.checksum != paste.checksum => Err(StoreError::refused(format!(
            "two pastes have the id {0}, and the index has the other: save both, then remove it with \
             `DELETE /api/v1/admin/pastes/{0}`",
            paste.id
        ))),
        PasteState::Stored(_) => Ok(!paste.is_expired(time::now())),
        PasteState::Unknown | PasteState::Removed => Ok(false),
    }
}
