//! Checks that each live paste has its body, and restores a missing or damaged body if the log still holds it.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use spillway_domain::lifecycle::{self, store_body};
use spillway_domain::paste::{Paste, PasteKey};
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::stores::log::{Offsets, Topic, offsets_of};
use spillway_domain::{StoreResult, Stores, time};

use super::findings::{CheckOptions, Finding, Findings};
use crate::workers::paste_writer::resume_points;

const PAGE: usize = 1000;
const BODIES_AT_ONCE: usize = 16;
const LOST: &str = "the paste is lost, and now removed";
const NOT_IN_LOG: &str =
    "the log no longer holds it: put it back from a backup, or remove the paste with `--accept-loss`";

pub async fn check(stores: &Stores, options: &CheckOptions, findings: &mut Findings) -> StoreResult<()> {
    let written = offsets_of(&resume_points(stores, &stores.log.describe(Topic::Pastes).await?).await?);
    let (checker, mut after) = (BodyChecker { stores, options, written }, None);
    loop {
        let keys = stores.index.keys(after, PAGE).await?;
        let mut outcomes = stream::iter(keys.clone()).map(|key| checker.check(key)).buffered(BODIES_AT_ONCE);
        while let Some(outcome) = outcomes.try_next().await? {
            findings.bodies += u64::from(!matches!(outcome, Body::Gone));
            if let Body::Faulty(finding) = outcome {
                findings.add(finding);
            }
        }
        if keys.len() < PAGE {
            return Ok(());
        }
        after = keys.last().copied();
    }
}

struct BodyChecker<'a> {
    stores: &'a Stores,
    options: &'a CheckOptions,
    /// The paste writer had stored every record below these offsets when the check began.
    written: Offsets,
}

enum Body {
    Gone,
    Sound,
    Faulty(Finding),
}

impl BodyChecker<'_> {
    async fn check(&self, key: PasteKey) -> StoreResult<Body> {
        let (stores, options) = (self.stores, self.options);
        let Some(row) = self.live_row(key).await? else { return Ok(Body::Gone) };
        if self.fault_of(&row.paste).await?.is_none() {
            return Ok(Body::Sound);
        }
        let logged = self.in_log(&row).await?;
        let is_due = self.written.get(&row.position.partition).is_some_and(|&next| row.position.offset < next);
        // The body is checked again, since the paste may have been stored and trimmed, or erased, in between.
        let Some(fault) = self.fault_of(&row.paste).await?.filter(|_| is_due || logged.is_none()) else {
            return Ok(Body::Sound);
        };
        if stores.blobs.is_erased(key).await? || self.live_row(key).await?.is_none() {
            return Ok(Body::Gone);
        }
        let (is_repaired, note) = match logged {
            _ if !options.repair => (false, None),
            Some(body) => store_body(stores, &row.paste, body).await.map(|()| (true, None))?,
            None if options.accept_loss => lifecycle::remove(&*stores.index, &row).await.map(|_| (true, Some(LOST)))?,
            None => (false, Some(NOT_IN_LOG)),
        };
        let fault = format!("the body of paste {} {fault} ({})", row.paste.id, stores.blobs.location(key));
        Ok(Body::Faulty(Finding { fault, is_repaired, note: note.map(Into::into) }))
    }

    async fn live_row(&self, key: PasteKey) -> StoreResult<Option<Box<PasteRow>>> {
        Ok(match self.stores.index.find(key).await? {
            PasteState::Stored(row) if !row.paste.is_expired(time::now()) => Some(row),
            _ => None,
        })
    }

    async fn fault_of(&self, paste: &Paste) -> StoreResult<Option<&'static str>> {
        Ok(match self.stores.blobs.get(paste.key).await? {
            Some(body) if paste.matches(&body) => None,
            Some(_) => Some("does not match its checksum"),
            None => Some("is missing"),
        })
    }

    async fn in_log(&self, row: &PasteRow) -> StoreResult<Option<Bytes>> {
        let record = self.stores.log.fetch(Topic::Pastes, row.position).await?;
        let body = record.and_then(|record| Paste::decode(&record.payload).ok()).map(|(_, body)| body);
        Ok(body.filter(|body| row.paste.matches(body)))
    }
}
