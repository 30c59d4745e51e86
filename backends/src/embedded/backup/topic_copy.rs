//! Copies a topic from one data folder to another, chunk by chunk. These calls block.

use std::path::Path;

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use spillway_domain::Cause;
use spillway_domain::stores::log::{Offset, Topic};

use crate::embedded::log::{chunks, topic_file};
use crate::embedded::sqlite::{open_reader, open_writer};

/// A chunk holds about a mebibyte at most.
const CHUNKS_A_TRANSACTION: usize = 32;

/// `target` has never held a record, or ends at a record that `source` still holds, or just before its first.
pub fn extend(source: &Path, target: &Path, topic: Topic) -> Result<usize, Cause> {
    let config = topic_file::config(topic);
    let (source, mut target) = (open_reader(source, config.cache_mib)?, open_writer(target, config)?);
    // One snapshot, which no trim changes.
    let source = source.unchecked_transaction()?;
    let (held, incarnation) = (chunks::held(&source)?, incarnation_of(&source)?);
    target.execute(
        "UPDATE head SET incarnation = ?, next_offset = ? WHERE next_offset = 0",
        (&incarnation, held.start),
    )?;
    let mut next = chunks::held(&target)?.end;
    if incarnation_of(&target)? != incarnation || !(held.start..=held.end).contains(&next) {
        return Err(format!("the topic `{topic}` was trimmed or replaced as the backup began: try again").into());
    }
    let gained = (next..held.end).count();
    let mut select = source.prepare("SELECT * FROM chunks WHERE last_offset >= ? ORDER BY last_offset")?;
    let mut rows = select.query([next])?;
    while next < held.end {
        let step = target.transaction()?;
        for _ in 0..CHUNKS_A_TRANSACTION {
            let Some(chunk) = rows.next()?.filter(|_| next < held.end) else { break };
            let columns: [Value; 5] = [chunk.get(0)?, chunk.get(1)?, chunk.get(2)?, chunk.get(3)?, chunk.get(4)?];
            step.prepare_cached("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)")?.execute(params_from_iter(&columns))?;
            next = chunk.get::<_, Offset>("last_offset")? + 1;
            step.execute("UPDATE head SET next_offset = ?, appended_at = ?", (next, &columns[2]))?;
        }
        step.commit()?;
    }
    // The paste writer starts over, since the index was copied first, and may lack the places of what it has stored.
    if topic != Topic::Pastes {
        for progress in source.prepare("SELECT * FROM progress")?.query_map([], |row| row.try_into())? {
            let progress: (String, Offset) = progress?;
            target.execute("INSERT OR REPLACE INTO progress VALUES (?, ?)", progress)?;
        }
    }
    Ok(gained)
}

fn incarnation_of(db: &Connection) -> rusqlite::Result<String> {
    db.query_row("SELECT incarnation FROM head", [], |row| row.get(0))
}
