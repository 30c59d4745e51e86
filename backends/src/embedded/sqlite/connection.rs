//! Opens connections with their pragmas, and migrates a file's schema.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use spillway_domain::{StoreResult, check_format};

use crate::embedded::files::unavailable;

const PAGE_BYTES: i64 = 4096;

/// Zeros to store before a column that must be erasable. `secure_delete` wipes a row where it lies, but not the copies
/// that rebalancing leaves in the unused middle of a page. Past a page of padding, the column lies in overflow pages,
/// which no other row shares and which are wiped whole.
pub const PADDING_BYTES: i64 = PAGE_BYTES;

/// SQLite's own waits grow to 100 ms, at which pace a busy process starves the others of the write lock.
const LOCK_RETRY: Duration = Duration::from_millis(2);
const LOCK_WAIT: Duration = Duration::from_secs(8);
/// A checkpoint holds up every write while it waits for readers.
const CHECKPOINT_WAIT: Duration = Duration::from_millis(200);
/// What the WAL shrinks back to after a burst.
const WAL_BYTES: i64 = 16 << 20;

/// Work with a connection, which runs on another thread.
pub trait Statements<T>: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static {}
impl<T, F: FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static> Statements<T> for F {}

#[derive(Clone, Copy)]
pub struct DatabaseConfig {
    /// The tables of the newest format.
    pub schema: &'static str,
    /// What takes a file from each format to the next, starting from format 1.
    pub migrations: &'static [&'static str],
    /// Whether deleted rows are overwritten, which doubles their cost.
    pub secure_delete: bool,
    /// Whether the writer thread has a low priority, so that uploads get the CPU first.
    pub is_background: bool,
    /// What each connection may keep of the file's pages.
    pub cache_mib: u32,
}

impl DatabaseConfig {
    /// Stamped as `PRAGMA user_version`.
    fn format(&self) -> u32 {
        self.migrations.len() as u32 + 1
    }
}

pub fn open_writer(path: &Path, config: DatabaseConfig) -> StoreResult<Connection> {
    let failed = |error| unavailable(path, error);
    let mut db = Connection::open(path).map_err(failed)?;
    set_busy_timeout(&mut db, LOCK_WAIT).map_err(failed)?;
    let found = retry_while_busy(|| stamped_format(&db)).map_err(failed)?;
    check_format(path.display(), found, config.format())?;
    db.execute_batch(&format!(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
         PRAGMA secure_delete = {}; PRAGMA journal_size_limit = {WAL_BYTES}; PRAGMA cache_size = -{};",
        config.secure_delete,
        config.cache_mib << 10
    ))
    .map_err(failed)?;
    if found == 0 {
        retry_while_busy(|| configure_new_file(&db)).map_err(failed)?;
    }
    if found < config.format() {
        retry_while_busy(|| migrate(&mut db, config)).map_err(failed)?;
    }
    Ok(db)
}

pub fn open_reader(path: &Path, cache_mib: u32) -> rusqlite::Result<Connection> {
    let mut db =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    set_busy_timeout(&mut db, LOCK_WAIT)?;
    db.execute_batch(&format!("PRAGMA query_only = ON; PRAGMA cache_size = -{};", cache_mib << 10))?;
    Ok(db)
}

/// Returns whether the WAL is now empty.
pub fn truncate_wal(db: &mut Connection) -> rusqlite::Result<bool> {
    set_busy_timeout(db, CHECKPOINT_WAIT)?;
    let blocked = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    set_busy_timeout(db, LOCK_WAIT)?;
    Ok(!blocked?)
}

/// Writes every page afresh, by way of a temporary file. The write lock is held throughout.
pub fn rebuild(path: &Path) -> rusqlite::Result<()> {
    let mut db = Connection::open(path)?;
    set_busy_timeout(&mut db, LOCK_WAIT)?;
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA temp_store = FILE; PRAGMA secure_delete = ON; VACUUM;")
}

fn configure_new_file(db: &Connection) -> rusqlite::Result<()> {
    // The order matters: the first two pragmas take effect only while the file is empty.
    db.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
    ))
}

fn migrate(db: &mut Connection, config: DatabaseConfig) -> rusqlite::Result<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let steps = match stamped_format(&transaction)? {
        0 => &[config.schema],
        found if found < config.format() => &config.migrations[found as usize - 1..],
        // Another process has already created or migrated the schema.
        _ => return Ok(()),
    };
    steps.iter().try_for_each(|step| transaction.execute_batch(step))?;
    transaction.execute_batch(&format!("PRAGMA user_version = {}", config.format()))?;
    transaction.commit()
}

fn stamped_format(db: &Connection) -> rusqlite::Result<u32> {
    db.query_row("PRAGMA user_version", [], |row| row.get(0))
}

fn set_busy_timeout(db: &mut Connection, timeout: Duration) -> rusqlite::Result<()> {
    db.busy_handler(Some(move |retries: i32| {
        thread::sleep(LOCK_RETRY);
        LOCK_RETRY * retries.unsigned_abs() < timeout
    }))
}

/// While processes race to turn on the WAL, SQLite fails the losers without asking the busy handler.
fn retry_while_busy<T>(mut attempt: impl FnMut() -> rusqlite::Result<T>) -> rusqlite::Result<T> {
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        match attempt() {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && Instant::now() < deadline => {
                thread::sleep(LOCK_RETRY);
            }
            outcome => return outcome,
        }
    }
}
