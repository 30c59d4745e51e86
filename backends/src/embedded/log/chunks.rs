//! A topic's records in SQL. Many records share a row, called a chunk, so a million events cost a few hundred rows.

use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, Error, OptionalExtension, Result};
use spillway_domain::stores::log::{Offset, Partition, Position, Record};

use crate::record_limits::BatchBudget;

/// A topic's only partition.
pub const PARTITION: Partition = 0;
const LENGTH_BYTES: usize = size_of::<u32>();
/// What one transaction of a trim deletes. Wiped pages pass through the WAL, which needs that much free disk.
const TRIM_STEP_BYTES: i64 = 2 << 20;

/// Records' times stand still while the clock steps back by this much. After a larger step they follow the clock, or
/// one wrong reading would date every later record.
const MAX_STEP_BACK_MICROS: i64 = 30_000_000;

/// Returns the first record's offset.
pub fn append(db: &Connection, payloads: &[Bytes], padding: i64) -> Result<Offset> {
    let count = payloads.len() as Offset;
    let (first, last_time): (Offset, i64) =
        db.prepare_cached("SELECT next_offset, appended_at FROM head")?.query_row([], |row| row.try_into())?;
    let now = Timestamp::now().as_microsecond();
    let appended_at = if last_time - now > MAX_STEP_BACK_MICROS { now } else { now.max(last_time) };
    db.prepare_cached("UPDATE head SET next_offset = ?, appended_at = ?")?.execute((first + count, appended_at))?;

    let mut insert = db.prepare_cached("INSERT INTO chunks VALUES (?, ?, ?, zeroblob(?), ?)")?;
    let (mut rest, mut next) = (payloads, first);
    while !rest.is_empty() {
        let mut budget = BatchBudget::POLL;
        let chunk;
        (chunk, rest) = rest.split_at(rest.iter().take_while(|payload| budget.take(payload.len())).count());
        let end = next + chunk.len() as Offset;
        insert.execute((end - 1, next, appended_at, padding, pack(chunk)))?;
        next = end;
    }
    Ok(first)
}

/// From the oldest offset that is not trimmed to the next offset.
pub fn held(db: &Connection) -> Result<Range<Offset>> {
    db.prepare_cached(
        "SELECT ifnull((SELECT first_offset FROM chunks ORDER BY last_offset LIMIT 1), next_offset), next_offset
         FROM head",
    )?
    .query_row([], |row| Ok(row.get(0)?..row.get(1)?))
}

/// The records from `from` on, or `None` if that is neither held nor the next offset.
pub fn read(db: &Connection, from: Offset, mut budget: BatchBudget) -> Result<Option<Vec<Record>>> {
    let held = held(db)?;
    if !held.contains(&from) {
        return Ok((from == held.end).then(Vec::new));
    }
    let mut select = db.prepare_cached(
        "SELECT first_offset, appended_at, payloads FROM chunks WHERE last_offset >= ? ORDER BY last_offset",
    )?;
    let mut chunks = select.query([from])?;
    let mut records = Vec::new();
    while !budget.is_spent()
        && let Some(chunk) = chunks.next()?
    {
        let first: Offset = chunk.get(0)?;
        let appended_at = Timestamp::from_microsecond(chunk.get(1)?).map_err(|_| damaged())?;
        let packed = chunk.get_ref(2)?.as_blob()?;
        let unread = unpack(packed)?.into_iter().skip((from - first).max(0) as usize);
        let wanted: Vec<_> = unread.take_while(|span| budget.take(span.len())).collect();
        let (Some(head), Some(tail)) = (wanted.first(), wanted.last()) else { return Err(damaged()) };
        // One copy, of just what is wanted: the records share it, and pin no more memory than they count for.
        let (base, copy) = (head.start, Bytes::copy_from_slice(&packed[head.start..tail.end]));
        records.extend(wanted.iter().zip(first.max(from)..).map(|(span, offset)| {
            let stored = copy.slice(span.start - base..span.end - base);
            Record::new(Position { partition: PARTITION, offset }, appended_at, stored)
        }));
    }
    Ok(Some(records))
}

/// Removes some of the records below an offset, and returns whether that was the last of them.
pub fn trim_step(db: &Connection, below: Offset) -> Result<bool> {
    let mut oldest = db.prepare_cached(
        "SELECT first_offset, last_offset, length(padding) + length(payloads) FROM chunks ORDER BY last_offset LIMIT 1",
    )?;
    let mut budget = TRIM_STEP_BYTES;
    while budget > 0 {
        match oldest.query_row([], |row| <(Offset, Offset, i64)>::try_from(row)).optional()? {
            Some((_, last, bytes)) if last < below => {
                db.prepare_cached("DELETE FROM chunks WHERE last_offset = ?")?.execute([last])?;
                budget -= bytes;
            }
            Some((first, last, _)) if first < below => return trim_chunk(db, first, last, below).map(|()| true),
            _ => return Ok(true),
        }
    }
    Ok(false)
}

/// Rewrites a chunk without its records below an offset, so that their bytes go now and not with their neighbours'.
fn trim_chunk(db: &Connection, first: Offset, last: Offset, below: Offset) -> Result<()> {
    let packed: Vec<u8> =
        db.query_row("SELECT payloads FROM chunks WHERE last_offset = ?", [last], |row| row.get(0))?;
    let start = unpack(&packed)?.get((below - first) as usize).ok_or_else(damaged)?.start - LENGTH_BYTES;
    let update = "UPDATE chunks SET first_offset = ?, payloads = ? WHERE last_offset = ?";
    db.execute(update, (below, &packed[start..], last)).map(drop)
}

fn pack(payloads: &[Bytes]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(payloads.iter().map(|payload| LENGTH_BYTES + payload.len()).sum());
    for payload in payloads {
        packed.extend_from_slice(&(payload.len() as u32).to_le_bytes());
        packed.extend_from_slice(payload);
    }
    packed
}

/// Where each payload lies in a chunk.
fn unpack(packed: &[u8]) -> Result<Vec<Range<usize>>> {
    let (mut spans, mut at) = (Vec::new(), 0);
    while let Some(length) = packed.get(at..).and_then(<[u8]>::first_chunk) {
        let start = at + LENGTH_BYTES;
        at = start + u32::from_le_bytes(*length) as usize;
        spans.push(start..at);
    }
    if at == packed.len() { Ok(spans) } else { Err(damaged()) }
}

fn damaged() -> Error {
    Error::FromSqlConversionFailure(0, Type::Blob, "a chunk of records is damaged".into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn topic() -> Connection {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("topic.sql")).unwrap();
        db
    }

    #[test]
    fn a_chunk_is_each_payload_after_its_length_and_a_cut_chunk_is_damaged() {
        let packed = pack(&["ab".into(), "".into()]);
        assert_eq!(packed, b"\x02\0\0\0ab\0\0\0\0");
        assert_eq!(unpack(&packed).unwrap(), [4..6, 10..10]);
        assert!([1, 4, 5, 9].iter().all(|&length| unpack(&packed[..length]).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_trim_leaves_exactly_the_records_from_its_offset_on(
            appends in proptest::collection::vec(proptest::collection::vec(any::<Vec<u8>>(), 1..5), 1..5),
            cut: proptest::sample::Index,
        ) {
            let db = topic();
            for payloads in &appends {
                append(&db, &Vec::from_iter(payloads.iter().cloned().map(Bytes::from)), 0).unwrap();
            }
            let all = appends.concat();
            let below = cut.index(all.len() + 1);
            while !trim_step(&db, below as Offset).unwrap() {}

            prop_assert_eq!(held(&db).unwrap(), below as Offset..all.len() as Offset);
            prop_assert_eq!(read(&db, below as Offset - 1, BatchBudget::POLL).unwrap(), None);
            let left = read(&db, below as Offset, BatchBudget::POLL).unwrap().unwrap();
            prop_assert!(left.iter().map(|record| &record.payload).eq(&all[below..]));
        }
    }
}
