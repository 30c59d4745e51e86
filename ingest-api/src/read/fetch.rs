//! Finds a body: in the blobs, or in the log if the paste writer has not stored it yet.

use std::pin::pin;
use std::time::Duration;

use actix_web::http::StatusCode;
use bytes::Bytes;
use futures::future::{Either, ready, select};
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::paste::Paste;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::stores::log::Topic;
use spillway_domain::time::Period;
use spillway_domain::{StoreError, StoreResult, Stores, time};

use super::wanted::Wanted;
use crate::http::{HttpResult, Problem};

/// How long the blobs have to answer before the log is asked as well.
const BLOB_HEAD_START: Duration = Duration::from_millis(200);
/// A broker that was cut off still takes itself for the leader for a while, and lacks what its successor has taken.
/// So a paste this young that is in no pack yet is not called lost because the log denies it.
const LOG_MAY_LAG: Period = Period::seconds(2 * 60);

#[derive(Debug, thiserror::Error)]
enum Miss {
    #[error("it is not there")]
    Absent,
    #[error("what is there does not match the index")]
    Mismatch,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The body of a paste that the index holds. Failing to find it is never a 404, unless it is known to be erased.
pub async fn fetch(stores: &Stores, Wanted { row, file }: Wanted<'_>) -> HttpResult<Bytes> {
    if let Some((manifest, file)) = file {
        return match Box::pin(bodies::read_file(&*stores.blobs, &row.paste, manifest, file)).await {
            Ok(Body::Erased) => Err(Problem::no_paste()),
            found => sound(found).map_err(|miss| not_served(row, miss, Miss::Absent)),
        };
    }
    let mut blob = pin!(from_blobs(stores, row));
    match tokio::time::timeout(BLOB_HEAD_START, &mut blob).await {
        Ok(Ok(body)) => Ok(body),
        // Boxed, so that the usual read does not carry the state of the others.
        Ok(Err(miss)) => Box::pin(look_further(stores, row, ready(Err(miss)))).await,
        Err(_) => Box::pin(look_further(stores, row, blob)).await,
    }
}

/// Asks the log while the first read of the blobs may go on, and then searches the blobs.
async fn look_further(
    stores: &Stores,
    row: &PasteRow,
    blob: impl Future<Output = Result<Bytes, Miss>>,
) -> HttpResult<Bytes> {
    let found = match select(pin!(blob), pin!(from_log(stores, row))).await {
        Either::Left((Ok(body), _)) | Either::Right((Ok(body), _)) => Ok(body),
        Either::Left((Err(_), log)) => log.await,
        Either::Right((Err(in_log), blob)) => blob.await.or(Err(in_log)),
    };
    let in_log = match found {
        Ok(body) => return Ok(body),
        Err(miss) => miss,
    };
    // The row's place may be out of date: the writer may have just stored the body, or the index may be a restored one.
    let in_blobs = match bodies::search(&*stores.blobs, &row.paste).await {
        // A restored index also has the rows of pastes that were erased after its backup.
        Ok(Body::Erased) if !matches!(in_log, Miss::Store(_)) => return Err(Problem::no_paste()),
        found => match sound(found) {
            Ok(body) => return Ok(body),
            Err(miss) => miss,
        },
    };
    let is_young = row.place.is_none() && row.paste.created_at > LOG_MAY_LAG.before(time::now());
    let in_log = match in_log {
        Miss::Absent if is_young => StoreError::unavailable("the log", "it does not have a record that it took").into(),
        miss => miss,
    };
    Err(not_served(row, in_blobs, in_log))
}

fn not_served(row: &PasteRow, in_blobs: Miss, in_log: Miss) -> Problem {
    let details = format!("paste {}: in the blobs, {in_blobs}; in the log, {in_log}", row.paste.id);
    if !matches!(in_blobs, Miss::Store(_)) && !matches!(in_log, Miss::Store(_)) {
        let cause = "this paste's text is missing or damaged on the server: `spillway check` tells its operator more";
        return Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause).with_details(details);
    }
    Problem::outage("the store that holds this paste's text is unavailable: try again", details)
}

async fn from_blobs(stores: &Stores, row: &PasteRow) -> Result<Bytes, Miss> {
    sound(bodies::read(&*stores.blobs, row).await)
}

fn sound(found: StoreResult<Body>) -> Result<Bytes, Miss> {
    match found? {
        Body::Sound(body) => Ok(body),
        Body::Damaged => Err(mismatch()),
        Body::Erased | Body::Missing => Err(Miss::Absent),
    }
}

async fn from_log(stores: &Stores, row: &PasteRow) -> Result<Bytes, Miss> {
    let record = stores.log.fetch(Topic::Pastes, row.position).await?.ok_or(Miss::Absent)?;
    // A topic that was made anew holds another paste at this position.
    match Paste::decode(&record.payload) {
        Ok((paste, body)) if paste.key == row.paste.key && paste.checksum == row.paste.checksum => Ok(body),
        _ => Err(mismatch()),
    }
}

fn mismatch() -> Miss {
    count_mismatch();
    Miss::Mismatch
}

/// Counts a checksum mismatch, even if another store then serves the paste, so that damage does not go unseen.
pub fn count_mismatch() {
    metrics::counter!("spillway_body_mismatches_total").increment(1);
}
