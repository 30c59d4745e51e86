//! Posted batches of events and log lines. Each item becomes one record: its own, or a reject with the cause.

pub mod event;
mod items;
pub mod log_line;
mod moment;
mod origin;
mod plain_text;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::Payload;
use actix_web::{HttpRequest, HttpResponse};
use bytes::{Bytes, BytesMut};
use encoding_rs::Encoding;
use serde::Serialize;
use spillway_domain::accounts::Role;
use spillway_domain::privacy::redaction::truncate;
use spillway_domain::stores::log::Topic;
use spillway_schemas::RejectRecord;
use utoipa::ToSchema;

pub use self::event::LeaseMark;
use self::items::Item;
use self::origin::Origin;
use crate::body::{self, Body, Limit};
use crate::budget::{Class, Reservation};
use crate::idempotency;
use crate::limits::Action;
use crate::node::Node;
use crate::problem::Problem;

const MAX_BYTES: usize = 16 << 20;
/// An empty line is one byte, and its record is a hundred.
const MAX_ITEMS: usize = 1_000_000;
/// The reply names this many rejected items, and counts the rest.
const MAX_LISTED_REJECTS: usize = 10_000;
/// Records are packed into blocks: alone, a small one would hold several times its size.
const BLOCK_BYTES: usize = 64 << 10;

/// Makes one topic's records. It runs off the request threads.
pub trait ItemReader: Send + 'static {
    const TOPIC: Topic;

    /// A 400 rejects this item, and any other problem refuses the batch.
    fn encode(&mut self, json: &[u8], origin: &Origin, index: usize) -> Result<Bytes, Problem>;

    /// What `rejected` may show of an item.
    fn show(item: &Item) -> Option<String>;
}

/// Takes a producer's batch. Nothing is appended until every item has been read.
pub async fn accept<R: ItemReader>(
    node: &Node,
    request: &HttpRequest,
    payload: Payload,
    reader: R,
) -> Result<HttpResponse, Problem> {
    let producer = node.callers.require(request, Role::Producer).await?.name.clone();
    node.limits.admit(Action::Batch, request, Some(&producer))?;
    node.backlogs.admit(R::TOPIC)?;
    let (key, install) = (idempotency::key(request)?.map(<[u8]>::to_vec), node.stores.install.clone());
    let charset = if R::TOPIC == Topic::Logs { plain_text::charset(request)? } else { None };
    let class = if R::TOPIC == Topic::Logs { Class::LogsAndSql } else { Class::EventsAndLists };
    let limit = Limit { bytes: MAX_BYTES, rule: "a batch is at most 16 MiB, once decompressed", class };
    let Body { bytes, mut reservation } = body::receive(node, request, payload, limit).await?;
    // For its records, so that the batches which wait behind it cannot take the room while it is half read.
    reservation.make_room(bytes.len() + bytes.len() / 2)?;
    let read = move || {
        let origin = Origin::new(&install, producer, key.as_deref(), &bytes, charset);
        let (records, block, report) = Default::default();
        let mut batch = Batch { reader, origin, records, block, report, reservation };
        match charset {
            Some(charset) => batch.read_text(&bytes, charset),
            None => batch.read_json(&bytes),
        }
        .map(|()| batch)
    };
    let Batch { records, report, reservation, .. } = node.offloads.of(class).run(read).await?;
    let rejected = records.len() - report.accepted;
    metrics::counter!("spillway_posted_rejects_total", "topic" => R::TOPIC.name()).increment(rejected as u64);
    if !records.is_empty() {
        node.stores.log.append_all(R::TOPIC, records).await.map_err(|unappended| unappended.error)?;
    }
    let reply = reservation.carry(serde_json::to_vec(&report).expect("a report is plain data"));
    Ok(HttpResponse::Accepted().insert_header(ContentType::json()).body(reply))
}

struct Batch<R> {
    reader: R,
    origin: Origin,
    /// One for each item so far.
    records: Vec<Bytes>,
    block: BytesMut,
    report: Report,
    reservation: Reservation,
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = BatchReport)]
pub struct Report {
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

impl<R: ItemReader> Batch<R> {
    fn read_json(&mut self, body: &[u8]) -> Result<(), Problem> {
        items::for_each(body, |item| {
            let record = match item.fault.clone() {
                Some(fault) => Err(fault),
                None => self.reader.encode(item.bytes, &self.origin, self.records.len()),
            };
            self.add(&item, record)
        })
    }

    fn read_text(&mut self, body: &[u8], charset: &'static Encoding) -> Result<(), Problem> {
        items::check_not_compressed(body)?;
        let (text, ..) = charset.decode(body);
        self.reservation.grow(text.len())?;
        if plain_text::is_json(&text) {
            return self.read_json(text.as_bytes());
        }
        text.lines().try_for_each(|line| {
            let record = log_line::encode_text(line, &self.origin, self.records.len());
            self.add(&Item { bytes: line.as_bytes(), fault: None }, record)
        })
    }

    fn add(&mut self, item: &Item, record: Result<Bytes, Problem>) -> Result<(), Problem> {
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

    /// Shippers do not read replies, so the cause also takes the item's place in the log.
    fn reject(&mut self, item: &Item, cause: String) -> Result<Bytes, Problem> {
        let index = self.records.len();
        if self.report.rejected.len() == MAX_LISTED_REJECTS {
            *self.report.more_rejected.get_or_insert(0) += 1;
        } else {
            self.reservation.grow(cause.len() + size_of::<Reject>())?;
            self.report.rejected.push(Reject { index, cause: cause.clone() });
        }
        let record = RejectRecord {
            cause,
            payload: R::show(item).map(|shown| truncate(&shown, RejectRecord::MAX_PAYLOAD_BYTES).to_owned()),
            size: item.bytes.len() as i64,
            producer: Some(self.origin.producer.to_string()),
            batch_id: self.origin.batch_id.clone(),
            batch_index: index as i64,
        };
        Ok(record.encode())
    }
}
