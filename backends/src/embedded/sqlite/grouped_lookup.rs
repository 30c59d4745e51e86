//! Lookups by key that arrive together share one trip to a reader's thread, which costs more than a lookup does.

use std::sync::Arc;

use rusqlite::Connection;
use spillway_domain::StoreResult;
use spillway_domain::runtime::priority;
use tokio::sync::oneshot;

use super::{Database, Group, OpenGroup};
use crate::embedded::files::unavailable;

/// A group's lookups run one after another, so this bounds how long one waits for the others' reads of the disk.
const MAX_GROUP: usize = 64;

type Query<K, V> = fn(&Connection, K) -> rusqlite::Result<V>;
type Reply<V> = oneshot::Sender<StoreResult<rusqlite::Result<V>>>;

pub struct GroupedLookup<K, V> {
    database: Arc<Database>,
    query: Query<K, V>,
    /// The newest group of requests, and that of background work.
    open: [OpenGroup<(K, Reply<V>)>; 2],
}

impl<K: Send + 'static, V: Send + 'static> GroupedLookup<K, V> {
    pub fn new(database: Arc<Database>, query: Query<K, V>) -> Self {
        Self { database, query, open: Default::default() }
    }

    pub async fn get(&self, key: K) -> StoreResult<V> {
        let (reply, answer) = oneshot::channel();
        self.join(key, reply);
        let path = &self.database.path;
        answer
            .await
            .map_err(|_| unavailable(path, "a lookup was cut short"))??
            .map_err(|error| unavailable(path, error))
    }

    fn join(&self, key: K, reply: Reply<V>) {
        let is_background = priority::is_background();
        let open = &self.open[usize::from(is_background)];
        let Some(group) = open.join((key, reply), |waiting| waiting.len() < MAX_GROUP) else { return };
        let work = run(self.database.clone(), self.query, group);
        tokio::spawn(async move { if is_background { priority::in_background(work).await } else { work.await } });
    }
}

async fn run<K: Send + 'static, V: Send + 'static>(
    database: Arc<Database>,
    query: Query<K, V>,
    group: Arc<Group<(K, Reply<V>)>>,
) {
    // Every task that is ready runs first, and may join.
    tokio::task::yield_now().await;
    let (keys, replies): (Vec<_>, Vec<_>) = group.close().into_iter().unzip();
    // A caller may have stopped waiting.
    match database.read(move |db| Ok(keys.into_iter().map(|key| query(db, key)).collect::<Vec<_>>())).await {
        Ok(answers) => replies.into_iter().zip(answers).for_each(|(reply, answer)| _ = reply.send(Ok(answer))),
        Err(error) => replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone()))),
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;
    use crate::embedded::sqlite::DatabaseConfig;

    #[tokio::test]
    async fn each_lookup_of_a_group_gets_its_own_answer_or_its_own_error() {
        let folder = tempfile::tempdir().unwrap();
        let config =
            DatabaseConfig { schema: "", migrations: &[], secure_delete: false, is_background: false, cache_mib: 1 };
        let database = Arc::new(Database::open(folder.path().join("test.db"), config).await.unwrap());
        let lookup =
            GroupedLookup::new(database, |db, n: i64| db.query_row("SELECT ?1 WHERE ?1 <> 7", [n], |row| row.get(0)));
        let keys = 0..3 * MAX_GROUP as i64;
        let answers: Vec<StoreResult<i64>> = join_all(keys.clone().map(|n| lookup.get(n))).await;
        assert!(answers.into_iter().map(Result::ok).eq(keys.map(|n| Some(n).filter(|&n| n != 7))));
    }
}
