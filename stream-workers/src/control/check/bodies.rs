//! Checks that each live paste has its body, and restores a missing or damaged body if the log still holds it.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::lifecycle::{self, Unstored, store_pack};
use spillway_domain::pack::Hour;
use spillway_domain::paste::{Paste, PasteKey};
use spillway_domain::stores::blobs::Object;
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::stores::log::{Offsets, Topic, offsets_of};
use spillway_domain::{StoreResult, Stores, time};

use super::findings::{CheckOptions, Finding, Findings};
use crate::workers::paste_writer::resume_points;

pub(super) const PAGE: usize = 1000;
pub(super) const BODIES_AT_ONCE: usize = 16;
const LOST: &str = "the paste is lost, and now removed";
const NOT_IN_LOG: &str =
    "the log no longer holds it: put it back from a backup and check again, or remove the paste with `--accept-loss`";

pub async fn check(stores: &Stores, options: &CheckOptions, findings: &mut Findings) -> StoreResult<()> {
    let written = offsets_of(&resume_points(stores, &stores.log.describe(Topic::Pastes).await?).await?);
    let (checker, mut after) = (BodyChecker { stores, options, written }, None);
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

pub(super) async fn live_row(stores: &Stores, key: PasteKey) -> StoreResult<Option<PasteRow>> {
    Ok(match stores.index.find(key).await? {
        PasteState::Stored(row) if !row.paste.is_expired(time::now()) => Some(*row),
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

impl BodyChecker<'_> {
    async fn check(&self, key: PasteKey) -> StoreResult<Verdict> {
        let Some(row) = live_row(self.stores, key).await? else { return Ok(Verdict::Gone) };
        let (stores, options, blobs) = (self.stores, self.options, &*self.stores.blobs);
        let at_place = bodies::read(blobs, &row).await?;
        if matches!(at_place, Body::Sound(_)) {
            return Ok(Verdict::Sound);
        }
        let logged = self.in_log(&row).await?;
        let is_due = self.written.get(&row.position.partition).is_some_and(|&next| row.position.offset < next);
        if logged.is_some() && !is_due {
            return Ok(Verdict::Sound);
        }
        // The search comes after the log, since the paste may have been stored and trimmed, or erased, in between.
        let fault = match (bodies::search(blobs, &row.paste).await?, at_place) {
            (Body::Sound(_), _) => return self.correct_place(row).await.map(|()| Verdict::Sound),
            (Body::Erased, _) => return Ok(Verdict::Gone),
            (Body::Damaged, _) | (_, Body::Damaged) => "does not match its checksum",
            (Body::Missing, _) => "is missing",
        };
        if live_row(stores, row.paste.key).await?.is_none() {
            return Ok(Verdict::Gone);
        }
        let fault = format!("the body of paste {} {fault} ({})", row.paste.id, self.location(&row));
        let (is_repaired, note) = match logged {
            _ if !options.repair => (false, None),
            Some(body) => store_pack(stores, &[Unstored { row, body }], 1).await.map(|()| (true, None))?,
            None if options.accept_loss => lifecycle::remove(&*stores.index, &row).await.map(|_| (true, Some(LOST)))?,
            None => (false, Some(NOT_IN_LOG)),
        };
        Ok(Verdict::Faulty(Finding { fault, is_repaired, note: note.map(Into::into) }))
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
