//! `spillway user erase`. The account is deleted last, so an interrupted erasure can be run again.

use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::accounts::{self, AccountError, REFUSED_WITHIN, User};
use spillway_domain::lifecycle::{self, outbox};
use spillway_domain::paste::PasteKey;
use spillway_domain::privacy::forgetting;
use spillway_domain::stores::documents::Documents;
use spillway_domain::stores::index::{Collection, Listing, PasteState};
use spillway_domain::{StoreResult, Stores, time};
use spillway_schemas::{EventKind, EventRecord};
use uuid::Uuid;

/// Abuse reports are only deleted here, so their type does not matter.
const ABUSE_REPORTS: Documents<serde_json::Value> = Documents::new(Collection::Reports, "");

const PAGE: usize = 200;
const REMOVALS_AT_ONCE: usize = 16;

/// Returns the number of pastes removed.
pub async fn erase_users(stores: &Stores, users: &[User]) -> Result<usize, AccountError> {
    let index = &*stores.index;
    for user in users {
        accounts::set_disabled(index, &user.name, true).await?;
    }
    tokio::time::sleep(REFUSED_WITHIN).await;
    let mut removed = 0;
    for user in users {
        // The forget request goes first, so that the paste writer removes any paste of the user that it indexes later.
        forgetting::forget_account(stores, user).await?;
        removed += remove_pastes(stores, &Listing::OwnedBy(user.name.clone())).await?;
        accounts::erase_user(index, &user.name).await?;
    }
    Ok(removed)
}

async fn remove_pastes(stores: &Stores, listing: &Listing) -> StoreResult<usize> {
    let (mut removed, mut after) = (0, None);
    loop {
        let entries = stores.index.list(listing, after, PAGE).await?;
        let removals: Vec<_> = entries.iter().map(|entry| remove_paste(stores, entry.key)).collect();
        let outcomes: Vec<bool> = stream::iter(removals).buffer_unordered(REMOVALS_AT_ONCE).try_collect().await?;
        removed += outcomes.into_iter().filter(|was_alive| *was_alive).count();
        if entries.len() < PAGE {
            return Ok(removed);
        }
        after = entries.last().copied();
    }
}

async fn remove_paste(stores: &Stores, key: PasteKey) -> StoreResult<bool> {
    let PasteState::Stored(row) = stores.index.find(key).await? else { return Ok(false) };
    ABUSE_REPORTS.named(row.paste.id).discard(&*stores.index).await?;
    if row.paste.is_expired(time::now()) {
        return lifecycle::remove(&*stores.index, &row).await.map(|_| false);
    }
    let id = Uuid::new_v4().to_string();
    let event = EventRecord::new(&id, EventKind::Delete, time::now().as_microsecond());
    outbox::delete(stores, &row, EventRecord { paste_id: Some(row.paste.id), ..event }).await
}
