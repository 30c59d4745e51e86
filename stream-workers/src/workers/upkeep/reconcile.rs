//! Searches the lake and the packs for gone pastes that the queue of erasures misses: an index restored from a backup lacks its
//! newest entries, and a clock that was ahead has dated some entries in the future.

use std::collections::HashSet;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use bytesize::ByteSize;
use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use spillway_analytics::sql::query_within;
use spillway_analytics::{Lake, LakeResult};
use spillway_domain::lifecycle::bodies::{self, Body, copies};
use spillway_domain::lifecycle::{Eraser, Gone, revisions};
use spillway_domain::pack::{Hour, PackKind, PackName, Toc};
use spillway_domain::paste::{KEY_SPACE, PasteId, PasteKey, Permutation};
use spillway_domain::stores::documents::{Documents, Revision};
use spillway_domain::stores::index::{Collection, Erasure, PasteRow, PasteState};
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreResult, Stores, check_format, lifecycle, time};

use crate::coordination::check_no_backup;
use crate::workers::lag::stored_until;

const WATERMARKS: Documents<Watermark> = Documents::new(Collection::System, "reconciled/");
const FORMAT: u32 = 1;
/// A restored index may be the wrong backup. Orphans stay this long, so that the operator can restore a newer backup.
const ORPHANS_STAY: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A pass starts this far before the last one ended, since nodes' clocks date the pastes and the log's dates the end.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);
const PAGE: usize = 10_000;
const LOOKUPS_AT_ONCE: usize = 16;

/// How far a table has been reconciled. The watermark is kept in the index, so restoring the index rewinds it.
#[derive(Serialize, Deserialize)]
struct Watermark {
    format: u32,
    until: Timestamp,
}

#[derive(Clone, Copy)]
struct Candidate {
    paste_id: PasteId,
    /// The time that is compared with the watermark.
    seen_at: Timestamp,
    /// When the paste expires, or was removed.
    gone_at: Option<Timestamp>,
}

pub struct Reconciler<'a> {
    pub stores: &'a Stores,
    pub lake: &'a Lake,
    pub memory: ByteSize,
}

impl Reconciler<'_> {
    pub async fn run(&self) -> LakeResult<()> {
        let select = "SELECT paste_id, created_at AS seen_at, expires_at AS gone_at FROM pastes";
        let made = |since| format!("{select} WHERE created_at >= '{since}'");
        let orphans = self.check_new(Topic::Pastes, made, |key, it| queue_if_orphan(self.stores, key, it)).await?;
        if orphans > 0 {
            tracing::warn!(
                "the index does not know {orphans} stored pastes: unless a newer one is put back, their text is \
                 erased as they expire, or a week after the first such warning"
            );
        }

        self.check_packs().await?;
        for key in revisions::deleted_after(&*self.stores.index, time::now()).await? {
            finish_deletion(self.stores, key).await?;
        }

        // A burn has no event of its own: the lake shows only the read.
        let removed = |since| {
            format!(
                "SELECT paste_id, max(received_at) AS seen_at, max(occurred_at) AS gone_at FROM events
                 WHERE received_at >= '{since}' AND (kind = 'delete' OR kind = 'read' AND occurred_at > '{}') GROUP BY 1",
                time::now()
            )
        };
        self.check_new(Topic::Events, removed, |key, it| finish_removal(self.stores, key, it)).await.map(drop)
    }

    /// The lake lists no edits, nor the files of an upload that crashed. Their packs are known by name.
    async fn check_packs(&self) -> StoreResult<()> {
        let (Stores { index, blobs, .. }, watermark) = (self.stores, WATERMARKS.named("packs"));
        let saved = watermark.revision(&**index).await?;
        let (since, until) = (start_of_pass(saved.as_ref().map(|saved| &saved.value))?, time::now());
        let mut hours = blobs.hours().await?;
        hours.retain(|&hour| hour >= Hour::of(since));
        for hour in hours {
            let mut packs = blobs.packs(hour).await?;
            packs.retain(|pack| pack.kind() != PackKind::Uploads && pack.start() >= since);
            let checks = stream::iter(packs).map(|pack| queue_orphans_in(self.stores, pack));
            checks.buffer_unordered(LOOKUPS_AT_ONCE).try_collect::<()>().await?;
        }
        watermark.swap(&**index, saved.as_ref(), &Watermark { format: FORMAT, until }, None).await.map(drop)
    }

    /// Checks each candidate that `select` finds past the table's watermark, and counts those that were amiss. A pass
    /// that fails keeps the progress of its finished pages.
    async fn check_new<Check: Future<Output = StoreResult<bool>>>(
        &self,
        table: Topic,
        select: impl Fn(Timestamp) -> String,
        check: impl Fn(PasteKey, Candidate) -> Check,
    ) -> LakeResult<usize> {
        let (index, keys) = (&self.stores.index, Permutation::new(&self.stores.install));
        let watermark = WATERMARKS.named(table);
        let mut saved = watermark.revision(&**index).await?;
        let until = stored_until(self.stores, self.lake, table).await?;
        let (mut after, mut amiss) = ((start_of_pass(saved.as_ref().map(|saved| &saved.value))?, -1), 0);
        loop {
            let page = self.page(&select(after.0), after).await?;
            let checks = stream::iter(page.clone()).map(|it| check(keys.key(it.paste_id), it));
            let outcomes: Vec<bool> = checks.buffer_unordered(LOOKUPS_AT_ONCE).try_collect().await?;
            amiss += outcomes.into_iter().filter(|&is_amiss| is_amiss).count();

            let last = page.get(PAGE - 1);
            let new = Watermark { format: FORMAT, until: last.map_or(until, |it| it.seen_at.min(until)) };
            // If the watermark has changed, another pass is running, or the index has just been restored.
            if watermark.swap(&**index, saved.as_ref(), &new, None).await? {
                saved = Some(Revision::of(new));
            }
            let Some(last) = last else { return Ok(amiss) };
            after = (last.seen_at, last.paste_id);
        }
    }

    async fn page(&self, select: &str, (seen_at, paste_id): (Timestamp, PasteId)) -> LakeResult<Vec<Candidate>> {
        let sql = format!(
            "SELECT * FROM ({select}) AS candidates
             WHERE paste_id >= 0 AND paste_id < {KEY_SPACE} AND (seen_at > '{seen_at}' OR paste_id > {paste_id})
             ORDER BY seen_at, paste_id LIMIT {PAGE}"
        );
        let results = query_within(self.lake, &sql, self.memory).await?;
        Ok(results.try_collect::<Vec<_>>().await?.iter().flat_map(candidates_in).collect())
    }
}

fn start_of_pass(last: Option<&Watermark>) -> StoreResult<Timestamp> {
    last.iter().try_for_each(|last| check_format("a watermark of reconciling", last.format, FORMAT))?;
    let now = time::now();
    Ok(last.map(|last| last.until).filter(|&until| until <= now).unwrap_or(now - ORPHANS_STAY) - OVERLAP)
}

fn candidates_in(rows: &RecordBatch) -> impl Iterator<Item = Candidate> {
    let times = |column| {
        let micros = rows[column].as_primitive::<TimestampMicrosecondType>().iter();
        micros.map(|micros| Some(Timestamp::from_microsecond(micros?).unwrap_or(Timestamp::MAX)))
    };
    let ids = rows["paste_id"].as_primitive::<Int64Type>().values().iter();
    let columns = ids.zip(times("seen_at").flatten()).zip(times("gone_at"));
    columns.map(|((&paste_id, seen_at), gone_at)| Candidate { paste_id, seen_at, gone_at })
}

/// An orphan has a body and no row, so nobody can read or delete it.
async fn queue_if_orphan(stores: &Stores, key: PasteKey, candidate: Candidate) -> StoreResult<bool> {
    let Candidate { seen_at: created_at, gone_at: expires_at, .. } = candidate;
    let state = stores.index.find(key).await?;
    if state != PasteState::Unknown || copies(&*stores.blobs, key, created_at).await?.iter().all(|it| it.is_erased) {
        return Ok(false);
    }
    let (now, orphan_created_at) = (time::now(), Some(created_at));
    let due = expires_at.unwrap_or(Timestamp::MAX).min(now + ORPHANS_STAY);
    // Queued even if it is due: once its removal is recorded, only this entry leads to the body.
    stores.index.queue_erasure(Erasure::of_orphan(due, key, created_at)).await?;
    if due <= now {
        erase(stores, Gone::mark(&*stores.index, key, &state, orphan_created_at).await?).await?;
    }
    Ok(true)
}

/// An upload that is still on its way gets an entry too, which the sweeper drops when it finds the paste alive.
async fn queue_orphans_in(stores: &Stores, pack: PackName) -> StoreResult<()> {
    let entries =
        Toc::decode(pack, &bodies::start_of(&*stores.blobs, pack).await?)?.map_or(Vec::new(), |it| it.entries);
    for key in HashSet::<_>::from_iter(entries.into_iter().filter(|it| !it.is_erased).map(|it| it.key)) {
        if stores.index.find(key).await? == PasteState::Unknown {
            stores.index.queue_erasure(Erasure::of_orphan(time::now() + ORPHANS_STAY, key, pack.start())).await?;
        }
    }
    Ok(())
}

async fn finish_removal(stores: &Stores, key: PasteKey, candidate: Candidate) -> StoreResult<bool> {
    match stores.index.find(key).await? {
        PasteState::Removed
            if candidate.gone_at > Some(time::now()) && stores.index.created_at(key).await?.is_some() => {}
        // A client that produces straight to the topic can forge an event, so an event alone erases no text.
        PasteState::Stored(row) if is_newest_erased(stores, &row).await? => {
            _ = lifecycle::remove(&*stores.index, &row).await?
        }
        _ => return Ok(false),
    }
    erase(stores, Gone::mark(&*stores.index, key, &PasteState::Removed, None).await?).await.map(|()| true)
}

async fn is_newest_erased(stores: &Stores, row: &PasteRow) -> StoreResult<bool> {
    let key = row.head.as_ref().and_then(|head| head.key_of(head.newest())).unwrap_or(row.paste.key);
    let PasteState::Stored(newest) = stores.index.find(key).await? else { return Ok(false) };
    Ok(bodies::search(&*stores.blobs, &newest.paste).await? == Body::Erased)
}

async fn finish_deletion(stores: &Stores, key: PasteKey) -> StoreResult<()> {
    let (index, state) = (&*stores.index, stores.index.find(key).await?);
    let gone = match &state {
        PasteState::Stored(row) if !revisions::is_dropped(index, row).await? => Gone::first_revision(row),
        PasteState::Stored(_) | PasteState::Removed => Some(Gone::mark(index, key, &state, None).await?),
        PasteState::Unknown => None,
    };
    OptionFuture::from(gone.map(|it| erase(stores, it))).await.transpose().map(drop)
}

/// Erases a paste and its edits.
async fn erase(stores: &Stores, paste: Gone) -> StoreResult<()> {
    check_no_backup(stores).await?;
    let mut all = Vec::new();
    for edit in &paste.edits {
        all.push(Gone::mark(&*stores.index, edit.key, &PasteState::Removed, None).await?);
    }
    all.push(paste);
    let eraser = Eraser::new(stores, &all);
    for gone in &all {
        eraser.erase(gone).await?;
    }
    Ok(())
}
