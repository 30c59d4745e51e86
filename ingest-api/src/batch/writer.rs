//! Admits a producer's batch, has it read off the request threads, and appends its records to the log.

use std::sync::Arc;

use actix_web::HttpRequest;
use bytes::Bytes;
use serde::Serialize;
use spillway_domain::UserName;
use spillway_domain::accounts::Role;
use spillway_domain::install::Install;
use spillway_domain::stores::log::{Log, Topic};

use super::batch_id::{BatchSource, batch_id};
use super::records::{Batch, BatchReport};
use crate::auth::{Caller, Callers, require_role};
use crate::backpressure::{Backlogs, Class, Offloads, Reservation};
use crate::body::{Body, BodyLimit};
use crate::http::{HttpResult, idempotency_key};
use crate::limits::{Action, RateLimits};

pub struct BatchWriter {
    pub log: Arc<dyn Log>,
    pub install: Install,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub backlogs: Arc<Backlogs>,
    pub offloads: Arc<Offloads>,
}

/// A batch that has passed the checks of its producer's role, rate and backlog.
pub(super) struct Admitted {
    topic: Topic,
    producer: UserName,
    /// Makes the batch safe to retry.
    pub idempotency_key: Option<Vec<u8>>,
    /// The name of the body's charset, if it is read as text.
    pub charset: Option<&'static str>,
}

/// A batch that is durable.
pub struct Accepted {
    pub report: BatchReport,
    reservation: Reservation,
}

impl Accepted {
    /// The reply counts against the memory budget until it is sent.
    pub fn into_reply(self, encode: impl FnOnce(&BatchReport) -> Vec<u8>) -> Bytes {
        self.reservation.into_reply(encode(&self.report))
    }

    pub fn into_json(self) -> Bytes {
        self.into_reply(to_json)
    }
}

pub(super) fn to_json(reply: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(reply).expect("a reply is plain data")
}

pub(super) fn body_limit(topic: Topic) -> BodyLimit {
    let class = if topic == Topic::Logs { Class::LogsAndSql } else { Class::EventsAndLists };
    BodyLimit { bytes: 16 << 20, rule: "a batch is at most 16 MiB, once decompressed", class }
}

impl BatchWriter {
    pub(super) async fn admit(&self, topic: Topic, request: &HttpRequest) -> HttpResult<Admitted> {
        self.admit_from(self.callers.identify(request).await?, topic, request)
    }

    pub(super) fn admit_from(
        &self,
        caller: Option<Caller>,
        topic: Topic,
        request: &HttpRequest,
    ) -> HttpResult<Admitted> {
        let producer = require_role(caller, Role::Producer)?.name;
        self.limits.admit(Action::Batch, request, Some(&producer))?;
        self.backlogs.admit(topic)?;
        Ok(Admitted { topic, producer, idempotency_key: idempotency_key(request)?.map(<[u8]>::to_vec), charset: None })
    }

    /// Nothing is appended until `read` has added every item.
    pub(super) async fn append(
        &self,
        Admitted { topic, producer, idempotency_key, charset }: Admitted,
        Body { bytes, mut reservation }: Body,
        read: impl FnOnce(&[u8], &mut Batch) -> HttpResult<()> + Send + 'static,
    ) -> HttpResult<Accepted> {
        // Reserves for the records now, so that later batches cannot take the memory while this one is half read.
        reservation.make_room(bytes.len() + bytes.len() / 2)?;
        let install = self.install.clone();
        let reading = move || {
            let batch_id = idempotency_key.map(|key| batch_id(&install, &producer, &key, &bytes, charset));
            let mut batch = Batch::new(BatchSource { producer, batch_id }, reservation);
            read(&bytes, &mut batch).map(|()| batch)
        };
        let Batch { records, report, reservation, .. } = self.offloads.of(body_limit(topic).class).run(reading).await?;
        let rejected = report.rejected_count() as u64;
        metrics::counter!("spillway_posted_rejects_total", "topic" => topic.name()).increment(rejected);
        if !records.is_empty() {
            self.log.append_all(topic, records).await.map_err(|unappended| unappended.error)?;
        }
        Ok(Accepted { report, reservation })
    }
}
