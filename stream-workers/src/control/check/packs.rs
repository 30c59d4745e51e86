//! Finds the packs that hold erased text, and those whose table of contents is damaged, in which nothing can be erased.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::files::{File, Manifest};
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::lifecycle::{Unstored, into_packs, store_files, store_pack};
use spillway_domain::pack::{MAX_BODY_BYTES, PackKind, PackName, Toc};
use spillway_domain::paste::{Checksum, PasteKey};
use spillway_domain::stores::blobs::Object;
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::{StoreResult, Stores};

use super::bodies::{BODIES_AT_ONCE, PAGE, live_row};
use super::findings::{CheckOptions, Finding, Findings};

const MAY_HOLD_MORE: &str = "its live bodies are moved out, but it may hold others that the index does not know: put it \
    back from a backup and check again, or empty it with `--accept-loss`";

pub async fn check(stores: &Stores, options: &CheckOptions, findings: &mut Findings) -> StoreResult<()> {
    let mut damaged = BTreeSet::new();
    for hour in stores.blobs.hours().await? {
        for pack in stores.blobs.packs(hour).await? {
            match listed_bodies(stores, pack).await? {
                Some(keys) => check_erasures(stores, pack, keys, options, findings).await?,
                None => _ = damaged.insert(pack),
            }
        }
    }
    if options.repair && !damaged.is_empty() {
        move_bodies_out(stores, &damaged).await?;
    }
    let is_repaired = options.repair && options.accept_loss;
    for object in damaged.into_iter().map(Object::Pack) {
        if is_repaired {
            stores.blobs.clear(object).await?;
        }
        let fault = format!("a pack's table of contents is damaged ({})", stores.blobs.location(object));
        findings.add(Finding {
            fault,
            is_repaired,
            note: (options.repair && !is_repaired).then(|| MAY_HOLD_MORE.into()),
        });
    }
    Ok(())
}

/// The pastes that a pack does not mark as erased. `None` if it is damaged.
async fn listed_bodies(stores: &Stores, pack: PackName) -> StoreResult<Option<HashSet<PasteKey>>> {
    let start = bodies::start_of(&*stores.blobs, pack).await?;
    if start.is_empty() {
        return Ok(Some(HashSet::new()));
    }
    Ok(Toc::decode(pack, &start)?.map(|toc| toc.entries.iter().filter(|it| !it.is_erased).map(|it| it.key).collect()))
}

/// A pack that is put back from a backup, for the sake of one body, also brings back those that were erased since.
async fn check_erasures(
    stores: &Stores,
    pack: PackName,
    keys: HashSet<PasteKey>,
    options: &CheckOptions,
    findings: &mut Findings,
) -> StoreResult<()> {
    let if_erased = async |key| {
        let is_erased = match stores.index.find(key).await? {
            PasteState::Removed => stores.index.created_at(key).await?.is_none(),
            PasteState::Stored(row) => !row.has_body() && row.paste.checksum == Checksum::default(),
            PasteState::Unknown => false,
        };
        StoreResult::Ok(is_erased.then_some(key))
    };
    let erased: Vec<_> = stream::iter(keys).map(if_erased).buffered(BODIES_AT_ONCE).try_collect().await?;
    let mut erased: HashSet<_> = erased.into_iter().flatten().collect();
    if !erased.is_empty() {
        // The sweeper may have erased them since the pack was read.
        erased = &erased & &listed_bodies(stores, pack).await?.unwrap_or_default();
    }
    if erased.is_empty() {
        return Ok(());
    }
    if options.repair {
        stores.blobs.erase(pack, &erased).await?;
    }
    let fault = format!(
        "a pack has the text of {} erased pastes ({})",
        erased.len(),
        stores.blobs.location(Object::Pack(pack))
    );
    findings.add(Finding { fault, is_repaired: options.repair, note: None });
    Ok(())
}

/// Stores anew each live body or file that is read from one of these packs.
async fn move_bodies_out(stores: &Stores, damaged: &BTreeSet<PackName>) -> StoreResult<()> {
    let (mut moving, mut after) = (Vec::new(), None);
    loop {
        let keys = stores.index.keys(after, PAGE).await?;
        let rows = stream::iter(keys.clone()).map(|key| live_row(stores, key)).buffered(BODIES_AT_ONCE);
        for row in rows.try_collect::<Vec<_>>().await?.into_iter().flatten() {
            if damaged.iter().any(|pack| pack.kind() == PackKind::Files && pack.covers(row.paste.created_at)) {
                move_files_out(stores, &row).await?;
            }
            if row.place.is_some_and(|place| damaged.contains(&place.pack))
                && let Body::Sound(body) = bodies::read(&*stores.blobs, &row).await?
            {
                moving.push(Unstored { row, body });
                if moving.iter().map(|it| it.body.len()).sum::<usize>() >= MAX_BODY_BYTES {
                    store(stores, std::mem::take(&mut moving)).await?;
                }
            }
        }
        if keys.len() < PAGE {
            return store(stores, moving).await;
        }
        after = keys.last().copied();
    }
}

/// The manifest stays as it is: a file that is not where it says is searched for.
async fn move_files_out(stores: &Stores, row: &PasteRow) -> StoreResult<()> {
    let (paste, blobs) = (&row.paste, &*stores.blobs);
    let Body::Sound(body) = bodies::search(blobs, paste).await? else { return Ok(()) };
    let Some(manifest) = Manifest::decode(paste, &body)?.filter(|it| it.pack.is_some()) else { return Ok(()) };
    let mut files = Vec::new();
    for file in &manifest.files {
        if let Body::Sound(bytes) = bodies::read_file(blobs, paste, &manifest, file).await? {
            files.push(File { name: file.name.clone(), bytes });
        }
    }
    store_files(stores, paste.key, paste.created_at, &files).await.map(drop)
}

async fn store(stores: &Stores, pastes: Vec<Unstored>) -> StoreResult<()> {
    for pack in into_packs(pastes) {
        store_pack(stores, &pack, BODIES_AT_ONCE).await?;
    }
    Ok(())
}
