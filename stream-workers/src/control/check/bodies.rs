//! Checks that each live paste has its body and its files, and restores a missing or damaged body if the log still holds it.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use spillway_analytics::lake::CheckDepth;
use spillway_domain::files::Manifest;
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::lifecycle::revisions::{self, Deletion};
use spillway_domain::lifecycle::{self, Unstored, store_pack};
use spillway_domain::pack::Hour;
use spillway_domain::paste::{Paste, PasteKey, Permutation};
use spillway_domain::stores::blobs::Object;
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::stores::log::{Offsets, Topic, offsets_of};
use spillway_domain::{StoreResult, Stores, time};

use super::findings::{CheckOptions, Finding, Findings};
use crate::workers::paste_writer::resume_points;

pub(super) const PAGE: usize = 1000;
pub(super) const BODIES_AT_ONCE: usize = 16;
const LOST: &str = "the paste is lost, and now removed";
const REVISION_LOST: &str = "the revision is lost, and now removed";
const ONLY_IN_BLOBS: &str = "put the pack back from a backup and check again, or remove the paste with `--accept-loss`";
const NOT_IN_LOG: &str =
    "the log no longer holds it: put it back from a backup and check again, or remove the paste with `--accept-loss`";

pub async fn check(stores: &Stores, options: &CheckOptions, findings: &mut Findings) -> StoreResult<()> {
    let (checker, mut after) = (BodyChecker::new(stores, options).await?, None);
    loop {
        let keys = stores.index.keys(after, PAGE).await?;
        let mut outcomes = stream::iter(keys.clone()).map(|key| checker.check(key)).buffered(BODIES_AT_ONCE);
        while let Some(verdict) = outcomes.try_next().await? {
            findings.bodies += u64::from(!matches!(verdict, Verdict::Gone));
            if let Verdict::Faulty(finding) = verdict {
                findings.add(finding);
            }
        }
        if keys.len() < PAGE {
            return Ok(());
        }
        after = keys.last().copied();
    }
}

/// Checks these pastes alone, and repairs nothing.
pub async fn faults_of_bodies(stores: &Stores, keys: &[PasteKey]) -> StoreResult<BTreeMap<PasteKey, String>> {
    let options = CheckOptions { only: Vec::new(), depth: CheckDepth::Contents, repair: false, accept_loss: false };
    let checker = &BodyChecker::new(stores, &options).await?;
    let fault_of = async |&key: &PasteKey| {
        Ok(if let Verdict::Faulty(finding) = checker.check(key).await? { Some((key, finding.fault)) } else { None })
    };
    stream::iter(keys).map(fault_of).buffered(BODIES_AT_ONCE).try_filter_map(future::ok).try_collect().await
}

pub(super) async fn live_row(stores: &Stores, key: PasteKey) -> StoreResult<Option<PasteRow>> {
    Ok(match stores.index.find(key).await? {
        PasteState::Stored(row) if row.has_body() && !row.paste.is_expired(time::now()) => Some(*row),
        _ => None,
    })
}

struct BodyChecker<'a> {
    stores: &'a Stores,
    options: &'a CheckOptions,
    /// The paste writer had stored every record below these offsets when the check began.
    written: Offsets,
}

enum Verdict {
    Gone,
    Sound,
    Faulty(Finding),
}

impl<'a> BodyChecker<'a> {
    async fn new(stores: &'a Stores, options: &'a CheckOptions) -> StoreResult<Self> {
        let written = offsets_of(&resume_points(stores, &stores.log.describe(Topic::Pastes).await?).await?);
        Ok(Self { stores, options, written })
    }

    async fn check(&self, key: PasteKey) -> StoreResult<Verdict> {
        let Some(row) = live_row(self.stores, key).await? else { return Ok(Verdict::Gone) };
        let (stores, options, blobs) = (self.stores, self.options, &*self.stores.blobs);
        let at_place = bodies::read(blobs, &row).await?;
        if let Body::Sound(body) = &at_place {
            return self.check_files(&row, body).await;
        }
        let logged = self.in_log(&row).await?;
        let is_due = self.written.get(&row.position.partition).is_some_and(|&next| row.position.offset < next);
        if let Some(body) = logged.as_ref().filter(|_| !is_due) {
            return self.check_files(&row, body).await;
        }
        // The search comes after the log, since the paste may have been stored and trimmed, or erased, in between.
        let fault = match (bodies::search(blobs, &row.paste).await?, at_place) {
            (Body::Sound(body), _) => {
                self.correct_place(row.clone()).await?;
                return self.check_files(&row, &body).await;
            }
            (Body::Erased, _) => return self.check_erased(row.paste.key).await,
            (Body::Damaged, _) | (_, Body::Damaged) => "does not match its checksum",
            (Body::Missing, _) => "is missing",
        };
        if live_row(stores, row.paste.key).await?.is_none() {
            return Ok(Verdict::Gone);
        }
        let fault = format!("the body of {} {fault} ({})", self.name(&row.paste), self.location(&row));
        let (is_repaired, note) = match logged {
            _ if !options.repair => (false, None),
            Some(body) => store_pack(stores, &[Unstored { row, body }], 1).await.map(|()| (true, None))?,
            None if options.accept_loss => self.remove_revision(&row).await.map(|note| (true, Some(note)))?,
            None => (false, Some(NOT_IN_LOG)),
        };
        Ok(Verdict::Faulty(Finding { fault, is_repaired, note: note.map(Into::into) }))
    }

    /// An index that was restored may keep a revision that was deleted since, and then the paste's link leads nowhere.
    async fn check_erased(&self, key: PasteKey) -> StoreResult<Verdict> {
        let is_edited = |row: &PasteRow| row.head.is_some() || row.paste.revision_of.is_some();
        let Some(row) = live_row(self.stores, key).await?.filter(is_edited) else { return Ok(Verdict::Gone) };
        if self.options.repair {
            self.remove_revision(&row).await?;
        }
        let fault = format!("the index has {}, whose text was deleted", self.name(&row.paste));
        Ok(Verdict::Faulty(Finding { fault, is_repaired: self.options.repair, note: None }))
    }

    /// Only the blobs ever held a packed file, so nothing can restore one.
    async fn check_files(&self, row: &PasteRow, body: &Bytes) -> StoreResult<Verdict> {
        let (paste, blobs) = (&row.paste, &*self.stores.blobs);
        let (number, fault) = match bodies::faulty_file(blobs, paste, body).await? {
            None => return Ok(Verdict::Sound),
            Some((_, Body::Erased)) => return Ok(Verdict::Gone),
            Some((number, Body::Damaged)) => (number, "does not match its checksum"),
            Some((number, _)) => (number, "is missing"),
        };
        if live_row(self.stores, paste.key).await?.is_none() {
            return Ok(Verdict::Gone);
        }
        let pack = Manifest::decode(paste, body)?.and_then(|manifest| manifest.pack);
        let location = pack.map_or_else(|| self.location(row), |pack| blobs.location(Object::Pack(pack)));
        let is_repaired = self.options.repair && self.options.accept_loss;
        let note = match is_repaired {
            true => Some(self.remove_revision(row).await?),
            false => self.options.repair.then_some(ONLY_IN_BLOBS),
        };
        let fault = format!("file {number} of {} {fault} ({location})", self.name(paste));
        Ok(Verdict::Faulty(Finding { fault, is_repaired, note: note.map(Into::into) }))
    }

    /// Removes a revision, or the paste if it has no other. Returns the note for the finding.
    async fn remove_revision(&self, row: &PasteRow) -> StoreResult<&'static str> {
        let (index, paste) = (&*self.stores.index, row.paste.whole_key());
        if !revisions::is_dropped(index, row).await?
            && revisions::delete(index, paste, row.paste.revision()).await? == Deletion::OnlyRevision
            && let PasteState::Stored(whole) = index.find(paste).await?
        {
            return lifecycle::remove(index, &whole).await.map(|_| LOST);
        }
        if row.paste.revision_of.is_some() {
            lifecycle::remove(index, row).await?;
        }
        Ok(REVISION_LOST)
    }

    fn name(&self, paste: &Paste) -> String {
        let id_of = |key| Permutation::new(&self.stores.install).id(key);
        let edit = paste.revision_of.map(|it| format!("revision {} of paste {}", it.number, id_of(it.paste)));
        edit.unwrap_or_else(|| format!("paste {}", paste.id))
    }

    /// A restored index may lack a body's place. That is no fault, but each cold read then has to search.
    async fn correct_place(&self, row: PasteRow) -> StoreResult<()> {
        if self.options.repair
            && let place @ Some(_) = bodies::find_place(&*self.stores.blobs, &row.paste).await?
        {
            self.stores.index.record_places(&[PasteRow { place, ..row }]).await?;
        }
        Ok(())
    }

    fn location(&self, row: &PasteRow) -> String {
        let blobs = &self.stores.blobs;
        match row.place {
            Some(place) => blobs.location(Object::Pack(place.pack)),
            None => format!(
                "a pack of {}, or {}",
                Hour::of(row.paste.created_at),
                blobs.location(Object::Single(row.paste.key))
            ),
        }
    }

    async fn in_log(&self, row: &PasteRow) -> StoreResult<Option<Bytes>> {
        let record = self.stores.log.fetch(Topic::Pastes, row.position).await?;
        let body = record.and_then(|record| Paste::decode(&record.payload).ok()).map(|(_, body)| body);
        Ok(body.filter(|body| row.paste.matches(body)))
    }
}
