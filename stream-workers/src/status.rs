//! What `spillway status` shows: the stores' account of each consumer's lag, beside the workers' own reports.

use futures::future::{join_all, try_join_all};
use serde::Serialize;
use spillway_analytics::LakeResult;
use spillway_domain::log::Topic;
use spillway_domain::time;

use crate::flows::{Catalog, State};
use crate::notices::{self, Report, Vitals};
use crate::progress::{Reader, lag, next_unstored};
use crate::{Pipeline, sweeper};

#[derive(Debug, Serialize)]
pub struct Status {
    pub consumers: Vec<ConsumerStatus>,
    /// Gone pastes that some store may still hold after `pastes.erase_within`.
    pub overdue_erasures: usize,
}

/// A figure is `None` while the store that knows it is down; `cause` then says which.
#[derive(Debug, Serialize)]
pub struct ConsumerStatus {
    pub name: String,
    pub topic: Topic,
    /// `running`, `paused` or `failed`.
    pub state: &'static str,
    /// Records in the log that are not yet stored and queryable.
    pub lag: Option<i64>,
    /// The age of the oldest of them.
    pub lag_seconds: Option<f64>,
    /// How many workers are running it.
    pub workers: usize,
    pub queue_bytes: usize,
    pub queue_records: usize,
    /// Of the fullest worker's queue, where 1 is its limit.
    pub queue_fill: f64,
    pub pauses: u64,
    pub rejects: Option<i64>,
    /// Why it failed, or what it is waiting out.
    pub cause: Option<String>,
}

impl Pipeline {
    pub async fn status(&self) -> LakeResult<Status> {
        let readers = Reader::all(&Catalog::load(&self.stores).await?);
        let reports = notices::reports(self.stores.index.as_ref()).await?;
        let each = join_all(readers.iter().map(|reader| self.status_of(reader, &reports)));
        let (mut consumers, rejects) = tokio::join!(each, self.lake.count_rejects());
        for consumer in &mut consumers {
            match &rejects {
                Ok(counts) => consumer.rejects = Some(counts.get(&consumer.name).copied().unwrap_or(0)),
                Err(error) => consumer.cause = consumer.cause.take().or_else(|| Some(error.to_string())),
            }
        }
        Ok(Status { consumers, overdue_erasures: sweeper::count_overdue(self).await? })
    }

    async fn status_of(&self, reader: &Reader, reports: &[Report]) -> ConsumerStatus {
        let vitals: Vec<&Vitals> = reports.iter().filter_map(|report| report.get(reader.name())).collect();
        let lag = self.lag_of(reader).await;
        let state = reader.state_given(reports);
        let cause = match &state {
            State::Failed { cause } => Some(cause.clone()),
            _ => vitals.iter().find_map(|vitals| vitals.trouble.clone()),
        };
        ConsumerStatus {
            name: reader.name().to_owned(),
            topic: reader.topic,
            state: state.name(),
            lag: lag.as_ref().ok().map(|(records, _)| *records),
            lag_seconds: lag.as_ref().ok().map(|(_, seconds)| *seconds),
            workers: vitals.len(),
            queue_bytes: vitals.iter().map(|vitals| vitals.queue_bytes).sum(),
            queue_records: vitals.iter().map(|vitals| vitals.queue_records).sum(),
            queue_fill: vitals.iter().map(|vitals| vitals.queue_fill).fold(0.0, f64::max),
            pauses: vitals.iter().map(|vitals| vitals.pauses).sum(),
            rejects: None,
            cause: cause.or_else(|| lag.err().map(|error| error.to_string())),
        }
    }

    /// In records and in seconds.
    async fn lag_of(&self, reader: &Reader) -> LakeResult<(i64, f64)> {
        let log = &self.stores.log;
        let topic = log.describe(reader.topic).await?;
        let stored = reader.stored(self, &topic).await?;
        let waiting = try_join_all(next_unstored(&topic, &stored).into_iter().map(|at| log.fetch(reader.topic, at)));
        let oldest = waiting.await?.into_iter().flatten().map(|record| record.appended_at).min();
        let seconds = oldest.map_or(0.0, |oldest| time::now().duration_since(oldest).as_secs_f64().max(0.0));
        Ok((lag(&topic, &stored), seconds))
    }
}
