//! One SQLite file, made fit for async callers: a writer thread that commits in groups, and a pool of readers.

mod connection;
mod replica;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;
use spillway_domain::StoreResult;
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::runtime::priority;
use tokio::sync::Semaphore;
use tokio::task::JoinError;

pub use self::connection::{Layout, PADDING_BYTES};
pub use self::replica::{LeftOut, Replica, while_unwritten};
pub use self::writer::WriteError;
use self::writer::Writer;
use super::files::unavailable;

const READERS: usize = 4;
const READER_WAIT: Duration = Duration::from_secs(10);
/// Free pages given back in one transaction, so that other writes get their turn.
const VACUUM_STEP_PAGES: i64 = 2048;
/// With the waits between them, about three seconds.
const TRUNCATE_ATTEMPTS: usize = 10;

pub struct Database {
    path: PathBuf,
    readers: ReaderPool,
    /// A task that gives way can be given a reader long before it runs, so those have their own.
    background_readers: ReaderPool,
    writer: Writer,
}

struct ReaderPool {
    idle: Arc<Mutex<Vec<Connection>>>,
    permits: Arc<Semaphore>,
}

impl ReaderPool {
    /// It opens the rest when they are needed.
    fn new(opened: Vec<Connection>) -> Self {
        Self { idle: Arc::new(Mutex::new(opened)), permits: Arc::new(Semaphore::new(READERS)) }
    }
}

impl Database {
    /// Opens the file, creating it and its tables if need be.
    pub async fn open(path: PathBuf, layout: Layout) -> StoreResult<Self> {
        let file = path.clone();
        let opened = tokio::task::spawn_blocking(move || {
            let writer = connection::open_writer(&file, layout)?;
            // Opened now, so that requests go on when the process has no file descriptor to spare.
            let readers = (0..READERS).map(|_| connection::open_reader(&file)).collect::<Result<Vec<_>, _>>();
            StoreResult::Ok((writer, readers.map_err(|error| unavailable(&file, error))?))
        });
        let (writer, readers) = opened.await.map_err(|error| unavailable(&path, error))??;
        Ok(Self {
            readers: ReaderPool::new(readers),
            background_readers: ReaderPool::new(Vec::new()),
            writer: Writer::start(writer, path.clone(), layout.is_background)?,
            path,
        })
    }

    /// Runs `query` on one snapshot, off the async threads.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        let on_one_snapshot = |reader: &Connection| {
            // rusqlite's own transaction would parse these two anew each time.
            reader.prepare_cached("BEGIN")?.execute([])?;
            let found = query(reader);
            if !reader.is_autocommit() {
                reader.prepare_cached("ROLLBACK")?.execute([])?;
            }
            found
        };
        self.outcome(tokio::task::spawn_blocking(self.on_reader(on_one_snapshot).await?).await)
    }

    /// Runs one statement that finds a row by its key, and so needs no transaction.
    pub async fn look_up<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        self.outcome(tokio::task::spawn_blocking(self.on_reader(query).await?).await)
    }

    /// Waits for a reader, and returns the blocking call that uses it.
    async fn on_reader<T, Q: FnOnce(&Connection) -> rusqlite::Result<T>>(
        &self,
        query: Q,
    ) -> StoreResult<impl FnOnce() -> rusqlite::Result<T> + use<T, Q>> {
        let pool = if priority::is_background() { &self.background_readers } else { &self.readers };
        let Ok(Ok(permit)) = tokio::time::timeout(READER_WAIT, pool.permits.clone().acquire_owned()).await else {
            return Err(unavailable(&self.path, "too many reads are waiting"));
        };
        let (idle_readers, path) = (pool.idle.clone(), self.path.clone());
        Ok(move || {
            let _permit = permit;
            let idle = idle_readers.lock().pop();
            let reader = idle.map_or_else(|| connection::open_reader(&path), Ok)?;
            let found = query(&reader);
            if reader.is_autocommit() {
                idle_readers.lock().push(reader);
            }
            found
        })
    }

    fn outcome<T>(&self, read: Result<rusqlite::Result<T>, JoinError>) -> StoreResult<T> {
        read.map_err(|error| unavailable(&self.path, error))?.map_err(|error| unavailable(&self.path, error))
    }

    /// Runs `change`, which writes about `bytes`, atomically, and returns once it is durable.
    pub async fn write<T: Send + 'static>(
        &self,
        bytes: usize,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, WriteError> {
        self.writer.write(bytes, change).await
    }

    /// Gives free pages back to the file system and empties the WAL, which holds old copies of pages.
    pub async fn reclaim(&self) -> StoreResult<()> {
        let vacuumed = self.vacuum().await;
        // Even if that failed: on a full disk, the WAL's space is what lets the next try succeed.
        self.truncate_wal().await.and(vacuumed)
    }

    /// Leaves nothing of deleted rows anywhere in the file.
    pub async fn rebuild(&self) -> StoreResult<()> {
        let path = self.path.clone();
        self.outcome(tokio::task::spawn_blocking(move || connection::rebuild(&path)).await)?;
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

    pub fn path(&self) -> &Path {
        &self.path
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
        let layout = Layout { schema: "CREATE TABLE t (n)", migrations: &[], wipes: false, is_background: false };
        let database = Database::open(folder.path().join("test.db"), layout).await.unwrap();
        let (gate, begun) = (Arc::new(RwLock::new(())), Arc::new(Semaphore::new(0)));
        let closed = gate.write().await;

        let stall = |_| {
            let (gate, begun) = (gate.clone(), begun.clone());
            database.look_up(move |_| {
                begun.add_permits(1);
                drop(gate.blocking_read());
                Ok(())
            })
        };
        let request = async {
            drop(begun.acquire_many(READERS as u32).await);
            let found = database.look_up(|db| db.query_row("SELECT 7", [], |row| row.get::<_, i64>(0))).await;
            drop(closed);
            found
        };
        let (stalled, found) = tokio::join!(priority::in_background(try_join_all((0..READERS).map(stall))), request);
        assert_eq!((stalled, found), (Ok(vec![(); READERS]), Ok(7)));
    }
}
