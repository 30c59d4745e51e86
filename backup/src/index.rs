//! Copies the index. Neither database says what has changed, so both are read whole, and only the difference is written.

use std::hash::{BuildHasher, RandomState};

use futures::stream::TryChunksError;
use futures::{Stream, TryStreamExt, stream};
use spillway_domain::StoreResult;
use spillway_domain::carried::CarriedTopic;
use spillway_domain::install::Install;
use spillway_domain::paste::PasteKey;
use spillway_domain::pause::Pause;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::standby::Standby;
use spillway_domain::stores::index::entries::{Entry, Page, Table};
use spillway_domain::stores::index::{Collection, Index};
use spillway_domain::stores::log::Position;
use spillway_domain::to_json;
use spillway_stream_workers::coordination::Lease;

use crate::leftovers::Leftovers;
use crate::side::Sides;

/// Pastes come in the order of their keys, which are random, so a write of any size changes much of SQLite's other
/// indexes. Larger writes do that less often.
const PAGES_OF_PASTES_A_WRITE: usize = 10;

pub struct IndexCopy<'a> {
    pub sides: &'a Sides<'a>,
    /// Whether the target's log has the source's offsets.
    pub has_same_log: bool,
    /// The pause that the source has been in since before the pass.
    pub pause: Option<&'a Pause>,
}

impl IndexCopy<'_> {
    pub async fn run(&self) -> StoreResult<()> {
        for table in Table::IN_READING_ORDER {
            self.copy_table(table).await?;
        }
        Ok(())
    }

    async fn copy_table(&self, table: Table) -> StoreResult<()> {
        let Sides { source, target, manifest, progress, .. } = self.sides;
        let (target, hasher, mut leftovers) = (&*target.stores.index, RandomState::new(), Leftovers::new()?);
        let mut pages = self.pages(target, table);
        while let Some(page) = pages.try_next().await? {
            page.iter().try_for_each(|entry| leftovers.add(&entry.name(), digest(&hasher, entry)))?;
        }

        let pages_a_write = if table == Table::Pastes { PAGES_OF_PASTES_A_WRITE } else { 1 };
        let mut steps = self.pages(&*source.stores.index, table).try_chunks(pages_a_write);
        while let Some(pages) = steps.try_next().await.map_err(|TryChunksError(_, error)| error)? {
            let (seen, mut changed) = (pages.iter().map(Vec::len).sum(), Vec::new());
            for entry in pages.into_iter().flatten().filter_map(|entry| self.for_target(entry)) {
                if leftovers.take(&entry.name())? != Some(digest(&hasher, &entry)) {
                    changed.push(entry);
                }
            }
            if !changed.is_empty() {
                manifest.add_unchecked(changed.iter().filter_map(paste_of))?;
                target.import(&changed).await?;
                Failpoint::BackupEntriesCopied.reach();
            }
            progress.advance(seen, changed.len());
        }

        let mut pages = self.pages(target, table);
        while !leftovers.is_empty()
            && let Some(page) = pages.try_next().await?
        {
            let mut gone = Vec::new();
            for entry in page {
                gone.extend(leftovers.take(&entry.name())?.map(|_| entry));
            }
            if !gone.is_empty() {
                manifest.add_unchecked(gone.iter().filter_map(paste_of))?;
                target.discard(&gone).await?;
            }
        }
        Ok(())
    }

    fn pages<'a>(&'a self, index: &'a dyn Index, table: Table) -> impl Stream<Item = StoreResult<Vec<Entry>>> + Unpin {
        let next_page = move |after: Option<_>| async move {
            let Some(after) = after else { return Ok(None) };
            let Page { mut entries, next } = index.export(table, after).await?;
            entries.retain(|entry| !self.stays_where_it_is(entry));
            Ok(Some((entries, next.map(Some))))
        };
        Box::pin(stream::try_unfold(Some(None), next_page))
    }

    /// Whether an entry is about one set of stores, or about the processes that use it, and not about the install.
    fn stays_where_it_is(&self, entry: &Entry) -> bool {
        match entry {
            Entry::Document { collection: Collection::Notices, .. } => true,
            Entry::Document { collection: Collection::System, name, .. } => {
                [Install::NAME, Standby::NAME, Standby::STORES_ID].contains(&name.as_str())
                    || name.starts_with(Lease::PREFIX)
                    || name.starts_with(CarriedTopic::PREFIX) && !self.has_same_log
            }
            _ => false,
        }
    }

    fn for_target(&self, mut entry: Entry) -> Option<Entry> {
        match &mut entry {
            Entry::Paste(row) if !self.has_same_log => row.position = Position::NOWHERE,
            Entry::Erasure(erasure) if !self.has_same_log => erasure.position = Position::NOWHERE,
            // With its day's salt, a visitor can be turned back into an address. A move needs it, or they count twice.
            Entry::Document { collection: Collection::Salts, .. } if self.pause.is_none() => return None,
            Entry::Document { collection: Collection::System, name, json, .. } if name == Pause::NAME => {
                *json = to_json(&self.pause?.for_copy());
            }
            _ => {}
        }
        Some(entry)
    }
}

/// Leaves out what differs between two copies: a place in the log, and the time that is left to live.
fn digest(hasher: &RandomState, entry: &Entry) -> u64 {
    match entry {
        Entry::Paste(row) => hasher.hash_one((&row.paste, row.place)),
        Entry::Document { json, ttl, .. } => hasher.hash_one((json, ttl.is_some())),
        other => hasher.hash_one(other),
    }
}

fn paste_of(entry: &Entry) -> Option<PasteKey> {
    if let Entry::Paste(row) = entry { Some(row.paste.key) } else { None }
}
