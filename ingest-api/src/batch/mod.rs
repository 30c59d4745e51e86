//! Posted batches of events and log lines: each item becomes a record or gets a cause, and the records are appended.

pub mod event;
mod items;
pub mod log_line;
mod moment;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::Payload;
use actix_web::{HttpRequest, HttpResponse};
use bytes::{Bytes, BytesMut};
use serde::Serialize;
use spillway_domain::accounts::Role;
use spillway_domain::log::Topic;
use utoipa::ToSchema;

pub use self::event::LeaseMark;
use crate::body::{self, Body, Limit};
use crate::budget::Reservation;
use crate::json::Object;
use crate::limits::Action;
use crate::node::Node;
use crate::problem::Problem;

const LIMIT: Limit = Limit { bytes: 16 << 20, rule: "a batch is at most 16 MiB, after gzip is undone" };
/// The reply names this many rejected items, and counts the rest.
const MAX_LISTED_REJECTS: usize = 10_000;
/// Records are packed into blocks: alone, a small one would hold several times its size.
const BLOCK_BYTES: usize = 64 << 10;

/// Takes a producer's batch. `encode` runs off the request threads; its 400 rejects one item, and any other problem
/// refuses the batch. Nothing is appended until every item has been read.
pub async fn accept(
    node: &Node,
    request: &HttpRequest,
    payload: Payload,
    topic: Topic,
    encode: impl FnMut(Object) -> Result<Bytes, Problem> + Send + 'static,
) -> Result<HttpResponse, Problem> {
    let producer = node.callers.require(request, Role::Producer).await?;
    node.limits.admit(Action::Batch, request, Some(&producer.name))?;
    node.backlogs.admit(topic)?;
    let body = body::receive(node, request, payload, LIMIT).await?;
    let Batch { records, report, reservation, .. } = node.offload.run(move || Batch::read(body, encode)).await?;
    let rejected = report.rejected.len() + report.more_rejected.unwrap_or(0);
    metrics::counter!("spillway_posted_rejects_total", "topic" => topic.name()).increment(rejected as u64);
    if !records.is_empty() {
        node.stores.log.append_all(topic, records).await.map_err(|unappended| unappended.error)?;
    }
    let reply = reservation.carry(serde_json::to_vec(&report).expect("a report is plain data"));
    Ok(HttpResponse::Accepted().insert_header(ContentType::json()).body(reply))
}

struct Batch {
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

impl Batch {
    fn read(body: Body, mut encode: impl FnMut(Object) -> Result<Bytes, Problem>) -> Result<Self, Problem> {
        let Body { bytes, reservation } = body;
        let mut batch = Self { records: Vec::new(), block: BytesMut::new(), report: Report::default(), reservation };
        items::for_each(&bytes, |item| match item.and_then(Object::parse).and_then(&mut encode) {
            Ok(record) => batch.keep(&record),
            Err(problem) if problem.status == StatusCode::BAD_REQUEST => batch.reject(problem),
            Err(problem) => Err(problem),
        })?;
        Ok(batch)
    }

    fn keep(&mut self, record: &[u8]) -> Result<(), Problem> {
        self.reservation.grow(record.len() + size_of::<Bytes>())?;
        if self.block.capacity() < record.len() {
            self.block = BytesMut::with_capacity(record.len().max(BLOCK_BYTES));
        }
        self.block.extend_from_slice(record);
        self.records.push(self.block.split().freeze());
        self.report.accepted += 1;
        Ok(())
    }

    fn reject(&mut self, problem: Problem) -> Result<(), Problem> {
        if self.report.rejected.len() == MAX_LISTED_REJECTS {
            *self.report.more_rejected.get_or_insert(0) += 1;
            return Ok(());
        }
        self.reservation.grow(problem.cause.len() + size_of::<Reject>())?;
        let index = self.report.accepted + self.report.rejected.len();
        self.report.rejected.push(Reject { index, cause: problem.cause.into_owned() });
        Ok(())
    }
}
