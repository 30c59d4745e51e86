//! Reads a producer's batch, and appends its records and its dead letters to the log.

use std::sync::Arc;

use actix_web::http::StatusCode;
use bytes::{Bytes, BytesMut};
use encoding_rs::Encoding;
use serde::Serialize;
use spillway_domain::accounts::Role;
use spillway_domain::install::Install;
use spillway_domain::privacy::redaction::truncate;
use spillway_domain::stores::log::{Log, Topic};
use spillway_schemas::RejectRecord;
use utoipa::ToSchema;

use super::batch_id::{BatchSource, batch_id};
use super::items::{self, Item};
use super::{ItemEncoder, log_line, plain_text};
use crate::auth::Callers;
use crate::backpressure::{Backlogs, Class, Offloads, Reservation};
use crate::body::{Body, BodyLimit, RequestBody};
use crate::http::{HttpResult, Problem, idempotency_key};
use crate::limits::{Action, RateLimits};

const MAX_BYTES: usize = 16 << 20;
/// Items are limited in number as well as size: an empty line is one byte, but its record is a hundred.
const MAX_ITEMS: usize = 1_000_000;
/// The reply names this many rejected items, and counts the rest.
const MAX_LISTED_REJECTS: usize = 10_000;
/// Records are packed into blocks, since a small record in its own allocation would take several times its size.
const BLOCK_BYTES: usize = 64 << 10;

pub struct BatchWriter {
    pub log: Arc<dyn Log>,
    pub install: Install,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub backlogs: Arc<Backlogs>,
    pub offloads: Arc<Offloads>,
}

impl BatchWriter {
    /// Returns the batch's report, as JSON. Nothing is appended until every item has been read.
    pub async fn accept<E: ItemEncoder>(&self, body: RequestBody, encoder: E) -> HttpResult<Bytes> {
        let request = &body.request;
        let producer = self.callers.require(request, Role::Producer).await?.name;
        self.limits.admit(Action::Batch, request, Some(&producer))?;
        self.backlogs.admit(E::TOPIC)?;
        let (key, install) = (idempotency_key(request)?.map(<[u8]>::to_vec), self.install.clone());
        let charset = if E::TOPIC == Topic::Logs { plain_text::charset(request)? } else { None };
        let class = if E::TOPIC == Topic::Logs { Class::LogsAndSql } else { Class::EventsAndLists };
        let limit = BodyLimit { bytes: MAX_BYTES, rule: "a batch is at most 16 MiB, once decompressed", class };
        let Body { bytes, mut reservation } = body.receive(limit).await?;
        // Reserves for the records now, so that later batches cannot take the memory while this one is half read.
        reservation.make_room(bytes.len() + bytes.len() / 2)?;
        let read = move || {
            let batch_id = key.map(|key| batch_id(&install, &producer, &key, &bytes, charset.map(Encoding::name)));
            let source = BatchSource { producer, batch_id };
            let (records, block, report) = Default::default();
            let mut batch = Batch { encoder, source, records, block, report, reservation };
            match charset {
                Some(charset) => batch.read_text(&bytes, charset),
                None => batch.read_json(&bytes),
            }
            .map(|()| batch)
        };
        let Batch { records, report, reservation, .. } = self.offloads.of(class).run(read).await?;
        let rejected = records.len() - report.accepted;
        metrics::counter!("spillway_posted_rejects_total", "topic" => E::TOPIC.name()).increment(rejected as u64);
        if !records.is_empty() {
            self.log.append_all(E::TOPIC, records).await.map_err(|unappended| unappended.error)?;
        }
        Ok(reservation.into_reply(serde_json::to_vec(&report).expect("a report is plain data")))
    }
}

struct Batch<E> {
    encoder: E,
    source: BatchSource,
    /// A record for each item so far.
    records: Vec<Bytes>,
    block: BytesMut,
    report: BatchReport,
    reservation: Reservation,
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

impl<E: ItemEncoder> Batch<E> {
    fn read_json(&mut self, body: &[u8]) -> HttpResult<()> {
        items::for_each(body, |item| {
            let record = match item.fault.clone() {
                Some(fault) => Err(fault),
                None => self.encoder.encode(item.bytes, &self.source, self.records.len()),
            };
            self.add(&item, record)
        })
    }

    fn read_text(&mut self, body: &[u8], charset: &'static Encoding) -> HttpResult<()> {
        items::check_not_compressed(body)?;
        let (text, ..) = charset.decode(body);
        self.reservation.grow(text.len())?;
        if plain_text::is_json(&text) {
            return self.read_json(text.as_bytes());
        }
        text.lines().try_for_each(|line| {
            let record = log_line::encode_text(line, &self.source, self.records.len());
            self.add(&Item { bytes: line.as_bytes(), fault: None }, record)
        })
    }

    fn add(&mut self, item: &Item, record: HttpResult<Bytes>) -> HttpResult<()> {
        if self.records.len() == MAX_ITEMS {
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a batch has at most {MAX_ITEMS} items")));
        }
        let record = match record {
            Ok(record) => {
                self.report.accepted += 1;
                record
            }
            Err(problem) if problem.status == StatusCode::BAD_REQUEST => {
                self.reject(item, problem.cause.into_owned())?
            }
            Err(problem) => return Err(problem),
        };
        self.reservation.grow(record.len() + size_of::<Bytes>())?;
        if self.block.capacity() < record.len() {
            self.block = BytesMut::with_capacity(record.len().max(BLOCK_BYTES));
        }
        self.block.extend_from_slice(&record);
        self.records.push(self.block.split().freeze());
        Ok(())
    }

    /// Shippers do not read replies, so a dead letter with the cause also takes the item's place in the log.
    fn reject(&mut self, item: &Item, cause: String) -> HttpResult<Bytes> {
        let index = self.records.len();
        if self.report.rejected.len() == MAX_LISTED_REJECTS {
            *self.report.more_rejected.get_or_insert(0) += 1;
        } else {
            self.reservation.grow(cause.len() + size_of::<Reject>())?;
            self.report.rejected.push(Reject { index, cause: cause.clone() });
        }
        let record = RejectRecord {
            cause,
            payload: E::show(item).map(|shown| truncate(&shown, RejectRecord::MAX_PAYLOAD_BYTES).to_owned()),
            size: item.bytes.len() as i64,
            producer: Some(self.source.producer.to_string()),
            batch_id: self.source.batch_id.clone(),
            batch_index: index as i64,
        };
        Ok(record.encode())
    }
}
