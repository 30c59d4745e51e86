//! The records and dead letters of a batch that is being read, and its report.

use actix_web::http::StatusCode;
use bytes::{Bytes, BytesMut};
use serde::Serialize;
use spillway_domain::privacy::redaction::truncate;
use spillway_schemas::RejectRecord;
use utoipa::ToSchema;

use super::batch_id::BatchSource;
use super::items::{self, Item};
use crate::backpressure::Reservation;
use crate::http::{HttpResult, Problem};

/// Items are limited in number as well as size: an empty line is one byte, but its record is a hundred.
const MAX_ITEMS: usize = 1_000_000;
/// What a batch says once, such as an OTLP resource, is stored in each of its records.
const MAX_STORED_BYTES: usize = 256 << 20;
pub const MAX_SHARED_BYTES: usize = 64 << 10;
/// The reply names this many rejected items, and counts the rest.
const MAX_LISTED_REJECTS: usize = 10_000;
/// Records are packed into blocks, since a small record in its own allocation would take several times its size.
const BLOCK_BYTES: usize = 64 << 10;

/// Makes records of JSON items. It runs off the request threads.
pub(super) trait ItemEncoder {
    /// A 400 rejects this item, and any other problem refuses the batch.
    fn encode(&mut self, json: &[u8], source: &BatchSource, index: usize) -> HttpResult<Bytes>;

    /// What `rejected` may show of an item.
    fn show(item: &Item) -> Option<String>;
}

pub struct Batch {
    pub source: BatchSource,
    /// A record for each item so far.
    pub records: Vec<Bytes>,
    pub report: BatchReport,
    pub reservation: Reservation,
    /// The size of what the next items share. Each costs that much to read, however little of it is stored.
    pub shared_bytes: usize,
    block: BytesMut,
    stored_bytes: usize,
}

#[derive(Default, Serialize, ToSchema)]
pub struct BatchReport {
    accepted: usize,
    rejected: Vec<Reject>,
    /// Rejected items beyond the 10,000 that are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    more_rejected: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Reject {
    /// The item's place in the batch, from 0.
    index: usize,
    cause: String,
}

impl BatchReport {
    pub fn rejected_count(&self) -> usize {
        self.rejected.len() + self.more_rejected.unwrap_or(0)
    }

    /// The index and the cause of the first item that was rejected.
    pub fn first_reject(&self) -> Option<(usize, &str)> {
        self.rejected.first().map(|reject| (reject.index, reject.cause.as_str()))
    }
}

impl Batch {
    pub fn new(source: BatchSource, reservation: Reservation) -> Self {
        let (records, report, shared_bytes, block, stored_bytes) = Default::default();
        Self { source, records, report, reservation, shared_bytes, block, stored_bytes }
    }

    pub fn next_index(&self) -> usize {
        self.records.len()
    }

    /// Adds each item of a JSON array, or of JSON Lines.
    pub(super) fn add_json<E: ItemEncoder>(&mut self, body: &[u8], encoder: &mut E) -> HttpResult<()> {
        items::for_each(body, |item| {
            let record = match item.fault.clone() {
                Some(fault) => Err(fault),
                None => encoder.encode(item.bytes, &self.source, self.next_index()),
            };
            self.add(record, item.bytes.len(), || E::show(&item))
        })
    }

    /// Adds the record of an item of `size` bytes. For a 400 it adds a dead letter, whose payload `show` gives.
    pub fn add(
        &mut self,
        record: HttpResult<Bytes>,
        size: usize,
        show: impl FnOnce() -> Option<String>,
    ) -> HttpResult<()> {
        let too_large = |rule: String| Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, rule));
        if self.records.len() == MAX_ITEMS {
            return too_large(format!("a batch has at most {MAX_ITEMS} items"));
        }
        let record = match record {
            Ok(record) => {
                self.report.accepted += 1;
                record
            }
            Err(problem) if problem.status == StatusCode::BAD_REQUEST => {
                self.reject(problem.cause.into_owned(), size, show())?
            }
            Err(problem) => return Err(problem),
        };
        self.stored_bytes += record.len().max(self.shared_bytes);
        if self.stored_bytes > MAX_STORED_BYTES {
            return too_large(format!("a batch is at most {} MiB as it is stored", MAX_STORED_BYTES >> 20));
        }
        self.reservation.grow(record.len() + size_of::<Bytes>())?;
        if self.block.capacity() < record.len() {
            self.block = BytesMut::with_capacity(record.len().max(BLOCK_BYTES));
        }
        self.block.extend_from_slice(&record);
        self.records.push(self.block.split().freeze());
        Ok(())
    }

    /// Shippers do not read replies, so a dead letter with the cause also takes the item's place in the log.
    fn reject(&mut self, cause: String, size: usize, shown: Option<String>) -> HttpResult<Bytes> {
        let index = self.next_index();
        if self.report.rejected.len() == MAX_LISTED_REJECTS {
            *self.report.more_rejected.get_or_insert(0) += 1;
        } else {
            self.reservation.grow(cause.len() + size_of::<Reject>())?;
            self.report.rejected.push(Reject { index, cause: cause.clone() });
        }
        let record = RejectRecord {
            cause,
            payload: shown.map(|shown| truncate(&shown, RejectRecord::MAX_PAYLOAD_BYTES).to_owned()),
            size: size as i64,
            producer: Some(self.source.producer.to_string()),
            batch_id: self.source.batch_id.clone(),
            batch_index: index as i64,
        };
        Ok(record.encode())
    }
}
