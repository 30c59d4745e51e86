//! A series in time order is bucketed into one partition an hour, so that no partition grows without bound. The table
//! `hours` says which buckets have entries, so that a reader skips the rest.

use spillway_domain::StoreResult;

use super::session::Cql;
use crate::index_row::Cursor;

const HOUR_MICROS: i64 = 60 * 60 * 1_000_000;
const HOURS_PER_PAGE: usize = 64;
/// How far apart the clocks of Cassandra's nodes may be without an hour being dropped while it has entries.
const CLOCK_SKEW_MICROS: i64 = 10 * 60 * 1_000_000;
const MARK: &str = "INSERT INTO hours (series, hour, live) VALUES (?, ?, true)";

pub fn hour_of(micros: i64) -> i64 {
    micros.div_euclid(HOUR_MICROS)
}

/// Call this after writing the entry: a reader that saw the hour empty then cannot drop this newer mark.
pub async fn mark(cql: &Cql, series: &str, hour: i64) -> StoreResult<()> {
    cql.write(MARK, (series, hour)).await
}

/// Every hour in which any replica may have an entry, if the series' scans remember their emptied hours.
pub async fn ever_marked(cql: &Cql, series: &str) -> StoreResult<Vec<i64>> {
    let (select, both) = ("SELECT hour FROM hours WHERE series IN (?, ?)", (series, emptied(series)));
    Ok(cql.rows_of_any(select, both).await?.into_iter().map(|(hour,)| hour).collect())
}

pub async fn erase(cql: &Cql, series: &str) -> StoreResult<()> {
    cql.write_to_all(None, "DELETE FROM hours WHERE series IN (?, ?)", (series, emptied(series))).await
}

/// The series that has the hours which this one has given up.
fn emptied(series: &str) -> String {
    format!("emptied/{series}")
}

/// A scan of a series, from a cursor on.
pub struct SeriesScan<'a> {
    pub series: &'a str,
    pub after: &'a Cursor,
    pub direction: Direction,
    pub limit: usize,
    /// For a series that may have to be erased whole. A replica that was away can have entries in an "empty" hour.
    pub remembers_emptied_hours: bool,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Backward,
    Forward { until: i64 },
}

impl SeriesScan<'_> {
    /// Collects up to `limit` entries from `read(hour, at_most)`, and unmarks the hours that turn out to be empty.
    pub async fn collect<R, F>(&self, cql: &Cql, read: impl Fn(i64, i32) -> F) -> StoreResult<Vec<R>>
    where
        F: Future<Output = StoreResult<Vec<R>>>,
    {
        let (mut entries, mut from) = (Vec::new(), Some(hour_of(self.after.0)));
        while let Some(first) = from.filter(|_| entries.len() < self.limit) {
            let page = self.marks(cql, first).await?;
            from = page.get(HOURS_PER_PAGE).map(|&(hour, ..)| hour);
            for &(hour, marked_at, now_millis) in page.iter().take(HOURS_PER_PAGE) {
                let found = read(hour, (self.limit - entries.len()).try_into().unwrap_or(i32::MAX)).await?;
                if found.is_empty() && self.covers_whole(hour) && marked_at < now_millis * 1000 - CLOCK_SKEW_MICROS {
                    self.unmark(cql, hour, marked_at).await?;
                }
                entries.extend(found);
                if entries.len() == self.limit {
                    break;
                }
            }
        }
        Ok(entries)
    }

    async fn unmark(&self, cql: &Cql, hour: i64, marked_at: i64) -> StoreResult<()> {
        if self.remembers_emptied_hours {
            // With the mark's own time, so that it cannot outlast an erasure of the series that ran meanwhile.
            cql.write_at(marked_at, MARK, (emptied(self.series), hour)).await?;
        }
        cql.write_at(marked_at, "DELETE FROM hours WHERE series = ? AND hour = ?", (self.series, hour)).await
    }

    /// A page of hours plus one more, each with the time of its mark and the current time, both by Cassandra's clock.
    async fn marks(&self, cql: &Cql, from: i64) -> StoreResult<Vec<(i64, i64, i64)>> {
        const SELECT: &str = "SELECT hour, writetime(live), toUnixTimestamp(now()) FROM hours WHERE series = ?";
        let limit = HOURS_PER_PAGE as i32 + 1;
        match self.direction {
            Direction::Backward => {
                cql.rows(&format!("{SELECT} AND hour <= ? ORDER BY hour DESC LIMIT ?"), (self.series, from, limit))
                    .await
            }
            Direction::Forward { until } => {
                let values = (self.series, from, hour_of(until), limit);
                cql.rows(&format!("{SELECT} AND hour >= ? AND hour <= ? LIMIT ?"), values).await
            }
        }
    }

    fn covers_whole(&self, hour: i64) -> bool {
        let is_last = matches!(self.direction, Direction::Forward { until } if hour == hour_of(until));
        hour != hour_of(self.after.0) && !is_last
    }
}
