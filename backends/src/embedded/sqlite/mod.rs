//! One SQLite file, made fit for async callers: a writer thread that commits in groups, and a pool of readers.

mod connection;
mod group;
mod grouped_lookup;
mod writer;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;
use spillway_domain::StoreResult;
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::runtime::priority;
use tokio::sync::Semaphore;

pub use self::connection::{DatabaseConfig, PADDING_BYTES, Statements, open_reader, open_writer};
pub use self::group::{Group, OpenGroup};
pub use self::grouped_lookup::GroupedLookup;
pub use self::writer::WriteError;
use self::writer::Writer;
use super::files::{run_blocking, unavailable};

const READERS: usize = 4;
const READER_WAIT: Duration = Duration::from_secs(10);
/// Free pages given back in one transaction, so that other writes get their turn.
const VACUUM_STEP_PAGES: i64 = 2048;
/// These attempts span about three seconds with their waits.
const TRUNCATE_ATTEMPTS: usize = 10;

pub struct Database {
    pub path: PathBuf,
    readers: ReaderPool,
    /// A low-priority task can be given a reader long before it runs, so background tasks have their own pool.
    background_readers: ReaderPool,
    writer: Writer,
}

struct ReaderPool {
    idle: Arc<Mutex<Vec<Connection>>>,
    permits: Arc<Semaphore>,
    cache_mib: u32,
}

impl ReaderPool {
    /// The pool opens further readers when they are needed.
    fn new(opened: Vec<Connection>, cache_mib: u32) -> Self {
        Self { idle: Arc::new(Mutex::new(opened)), permits: Arc::new(Semaphore::new(READERS)), cache_mib }
    }
}

impl Database {
    /// Opens the file, creating it and its tables if need be.
    pub async fn open(path: PathBuf, config: DatabaseConfig) -> StoreResult<Self> {
        let writer = run_blocking(&path, move |file| io::Result::Ok(connection::open_writer(file, config))).await??;
        // Opened now, so that requests go on when the process has no file descriptor to spare.
        let open_readers = move |file: &Path| {
            (0..READERS).map(|_| connection::open_reader(file, config.cache_mib)).collect::<Result<_, _>>()
        };
        let readers = run_blocking(&path, open_readers).await?;
        Ok(Self {
            readers: ReaderPool::new(readers, config.cache_mib),
            background_readers: ReaderPool::new(Vec::new(), config.cache_mib),
            writer: Writer::start(writer, path.clone(), config.is_background)?,
            path,
        })
    }

    /// Runs `query` on one snapshot, off the async threads.
    pub async fn read<T: Send + 'static>(&self, query: impl Statements<T>) -> StoreResult<T> {
        let on_one_snapshot = |reader: &Connection| {
            // rusqlite's own transaction would parse BEGIN and ROLLBACK anew each time.
            reader.prepare_cached("BEGIN")?.execute([])?;
            let found = query(reader);
            if !reader.is_autocommit() {
                reader.prepare_cached("ROLLBACK")?.execute([])?;
            }
            found
        };
        self.with_reader(on_one_snapshot).await
    }

    async fn with_reader<T: Send + 'static>(&self, query: impl Statements<T>) -> StoreResult<T> {
        let pool = if priority::is_background() { &self.background_readers } else { &self.readers };
        let Ok(Ok(permit)) = tokio::time::timeout(READER_WAIT, pool.permits.clone().acquire_owned()).await else {
            return Err(unavailable(&self.path, "too many reads are waiting"));
        };
        let (idle_readers, cache_mib) = (pool.idle.clone(), pool.cache_mib);
        let on_reader = move |path: &Path| {
            let _permit = permit;
            let idle = idle_readers.lock().pop();
            let reader = idle.map_or_else(|| connection::open_reader(path, cache_mib), Ok)?;
            let found = query(&reader);
            if reader.is_autocommit() {
                idle_readers.lock().push(reader);
            }
            found
        };
        run_blocking(&self.path, on_reader).await
    }

    /// Runs `change`, which writes about `bytes`, atomically, and returns once it is durable.
    pub async fn write<T: Send + 'static>(&self, bytes: usize, change: impl Statements<T>) -> Result<T, WriteError> {
        self.writer.write(bytes, change).await
    }

    /// Gives free pages back to the file system and empties the WAL, which holds old copies of pages.
    pub async fn reclaim(&self) -> StoreResult<()> {
        let vacuumed = self.vacuum().await;
        // Even if the vacuum failed: on a full disk, the WAL's space is what lets the next try succeed.
        self.truncate_wal().await.and(vacuumed)
    }

    /// Leaves nothing of deleted rows anywhere in the file.
    pub async fn rebuild(&self) -> StoreResult<()> {
        run_blocking(&self.path, connection::rebuild).await?;
        self.truncate_wal().await
    }

    pub async fn vacuum(&self) -> StoreResult<()> {
        let free: i64 = self.read(|db| db.query_row("PRAGMA freelist_count", [], |row| row.get(0))).await?;
        for _ in (0..free).step_by(VACUUM_STEP_PAGES as usize) {
            // The pragma frees one page for each row that is fetched from it.
            let step = |db: &Connection| {
                let mut vacuum = db.prepare(&format!("PRAGMA incremental_vacuum({VACUUM_STEP_PAGES})"))?;
                vacuum.query_map([], |_| Ok(()))?.collect::<rusqlite::Result<()>>()
            };
            self.write(0, step).await?;
        }
        Ok(())
    }

    async fn truncate_wal(&self) -> StoreResult<()> {
        let mut backoff = Backoff::for_races();
        for _ in 0..TRUNCATE_ATTEMPTS {
            if self.writer.truncate_wal().await? {
                return Ok(());
            }
            backoff.wait().await;
        }
        Err(unavailable(&self.path, "a reader kept its write-ahead log from being emptied"))
    }
}

#[cfg(test)]
mod tests {
    use futures::future::try_join_all;
    use tokio::sync::RwLock;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_request_waits_for_no_reader_that_a_worker_holds() {
        let folder = tempfile::tempdir().unwrap();
        let config = DatabaseConfig {
            schema: "CREATE TABLE t (n)",
            migrations: &[],
            secure_delete: false,
            is_background: false,
            cache_mib: 1,
        };
        let database = Database::open(folder.path().join("test.db"), config).await.unwrap();
        let (gate, begun) = (Arc::new(RwLock::new(())), Arc::new(Semaphore::new(0)));
        let closed = gate.write().await;

        let stall = |_| {
            let (gate, begun) = (gate.clone(), begun.clone());
            database.with_reader(move |_| {
                begun.add_permits(1);
                drop(gate.blocking_read());
                Ok(())
            })
        };
        let request = async {
            drop(begun.acquire_many(READERS as u32).await);
            let found = database.with_reader(|db| db.query_row("SELECT 7", [], |row| row.get::<_, i64>(0))).await;
            drop(closed);
            found
        };
        let (stalled, found) = tokio::join!(priority::in_background(try_join_all((0..READERS).map(stall))), request);
        assert_eq!((stalled, found), (Ok(vec![(); READERS]), Ok(7)));
    }
}
