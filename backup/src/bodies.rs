//! Copies the bodies of the pastes that the copied index knows, and checks them. Nothing would ever erase any other.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::StoreResult;
use spillway_domain::lifecycle::bodies::start_of;
use spillway_domain::pack::{Hour, PackName, Toc};
use spillway_domain::paste::{Paste, PasteKey};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::stores::blobs::Object;
use spillway_domain::stores::index::entries::Entry;
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::stores::log::Topic;
use spillway_stream_workers::control::check::faults_of_bodies;

use crate::side::Sides;

const LISTINGS_AT_ONCE: usize = 8;
/// Each is in memory whole, and a pack of files is as large as `pastes.max_size`.
const PACKS_AT_ONCE: usize = 4;
const SINGLES_AT_ONCE: usize = 16;
const WHOLE: std::ops::Range<u32> = 0..u32::MAX;

pub async fn copy_packs(sides: &Sides<'_>) -> StoreResult<()> {
    let (from, to) = (&sides.source.stores.blobs, &sides.target.stores.blobs);
    let hours: BTreeSet<Hour> = [from.hours().await?, to.hours().await?].concat().into_iter().collect();
    let list = async |hour| {
        let (source, target) = tokio::try_join!(from.tags(hour), to.packs(hour))?;
        let mut packs: BTreeMap<_, _> = target.into_iter().map(|pack| (pack, (None, true))).collect();
        source.into_iter().for_each(|(pack, tag)| packs.entry(pack).or_insert((None, false)).0 = Some(tag));
        StoreResult::Ok(stream::iter(packs).map(StoreResult::Ok))
    };
    let packs = stream::iter(hours).map(list).buffered(LISTINGS_AT_ONCE).try_flatten();
    packs.try_for_each_concurrent(PACKS_AT_ONCE, |(pack, (tag, is_held))| copy_pack(sides, pack, tag, is_held)).await?;
    to.set_serial_mark(from.serial_mark().await?).await
}

/// `tag` is `None` if the source has no such pack.
async fn copy_pack(sides: &Sides<'_>, pack: PackName, tag: Option<String>, is_held: bool) -> StoreResult<()> {
    let Sides { source, target, manifest, progress, .. } = sides;
    let (object, name, tag) = (Object::Pack(pack), format!("blobs/packs/{pack}"), tag.unwrap_or_default());
    if is_held && manifest.tag(&name)?.as_ref() == Some(&tag) {
        progress.advance(1, 0);
        return Ok(());
    }
    manifest.forget(&name)?;
    let mut bytes = source.stores.blobs.read(object, WHOLE).await?.unwrap_or_default();
    if bytes.is_empty() {
        // The pastes that it held had better be gone.
        let held = Toc::decode(pack, &start_of(&*target.stores.blobs, pack).await?)?;
        manifest.add_unchecked(held.into_iter().flat_map(|toc| toc.entries).map(|entry| entry.key))?;
        bytes = object.cleared();
    }
    let recorded = sides.checksums.map(|it| it.checksum(&name)).transpose()?.flatten();
    if recorded.is_some_and(|recorded| recorded != blake3::hash(&bytes)) {
        sides.faults.add(format!("the backup's {name} does not match its checksum"));
    }
    let mut is_final = false;
    match Toc::decode(pack, &bytes)? {
        Some(toc) => (bytes, is_final) = only_known(sides, &toc, bytes).await?,
        None => sides.faults.add(format!("the pack {} is damaged", source.stores.blobs.location(object))),
    }
    let checksum = blake3::hash(&bytes);
    target.stores.blobs.import(object, bytes).await?;
    Failpoint::BackupPackCopied.reach();
    progress.advance(1, 1);
    if is_final { manifest.record(&name, &tag, checksum) } else { Ok(()) }
}

/// Erases the bodies that the index has no use for. Also says whether that is for good: a later index may know a paste
/// that was too new for this one.
async fn only_known(sides: &Sides<'_>, toc: &Toc, pack: Bytes) -> StoreResult<(Bytes, bool)> {
    let keys: Vec<_> = toc.entries.iter().filter(|entry| !entry.is_erased).map(|entry| entry.key).collect();
    sides.manifest.add_unchecked(keys.iter().copied())?;
    let states = try_join_all(keys.iter().map(|&key| sides.backup.stores.index.find(key))).await?;
    let is_final = !states.contains(&PasteState::Unknown);
    let unwanted = keys.into_iter().zip(states).filter(|(_, state)| !matches!(state, PasteState::Stored(_)));
    let unwanted: HashSet<_> = unwanted.map(|(key, _)| key).collect();
    Ok((
        if unwanted.is_empty() { pack } else { toc.erase(&pack, |key| unwanted.contains(&key)).apply(&pack) },
        is_final,
    ))
}

/// A paste that is in no pack is read from its record, so its row must say where that is now.
pub async fn point_rows_at_records(sides: &Sides<'_>) -> StoreResult<()> {
    let (log, index) = (&sides.target.stores.log, &sides.target.stores.index);
    for (partition, held) in log.describe(Topic::Pastes).await?.held {
        let mut scan = log.scan(Topic::Pastes, partition, held);
        while let Some(records) = scan.next().await? {
            let mut rows = Vec::new();
            for record in records {
                if let Ok((paste, _)) = Paste::decode(&record.payload)
                    && let PasteState::Stored(row) = sides.backup.stores.index.find(paste.key).await?
                    && (row.place, row.paste.created_at) == (None, paste.created_at)
                {
                    rows.push(Entry::Paste(PasteRow { position: record.position, head: None, ..*row }.into()));
                }
            }
            index.import(&rows).await?;
        }
    }
    Ok(())
}

/// Checks each paste whose row or pack has changed. One with a fault is checked again by the next pass.
pub async fn check(sides: &Sides<'_>) -> StoreResult<()> {
    let mut keys = sides.manifest.unchecked(None)?;
    while let Some(&last) = keys.last() {
        stream::iter(&keys).map(Ok).try_for_each_concurrent(SINGLES_AT_ONCE, |&key| copy_single(sides, key)).await?;
        let faulty = faults_of_bodies(&sides.backup.stores, &keys).await?;
        if !faulty.is_empty() {
            // The source's own words name the place that its operator can mend.
            let mut at_source = faults_of_bodies(&sides.source.stores, &Vec::from_iter(faulty.keys().copied())).await?;
            faulty.iter().for_each(|(key, fault)| sides.faults.add(at_source.remove(key).unwrap_or(fault.clone())));
        }
        sides.progress.advance(keys.len(), 0);
        sides.manifest.remove_unchecked(keys.into_iter().filter(|key| !faulty.contains_key(key)))?;
        keys = sides.manifest.unchecked(Some(last))?;
    }
    Ok(())
}

/// A body of format 1 is an object of its own, which only its row leads to.
async fn copy_single(sides: &Sides<'_>, key: PasteKey) -> StoreResult<()> {
    let (object, to) = (Object::Single(key), &sides.target.stores.blobs);
    match sides.backup.stores.index.find(key).await? {
        PasteState::Stored(row) if row.has_body() => {
            if row.place.is_none()
                && let Some(body) = sides.source.stores.blobs.read(object, WHOLE).await?
            {
                to.import(object, body).await?;
            }
            Ok(())
        }
        _ => to.clear(object).await,
    }
}
