//! Copies of a deployment's index and log, made and put back with the stores' own means, as an operator would.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use rusqlite::Connection;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use spillway_domain::settings::Cassandra;

use super::{Deployment, PATIENCE, Stack};

const TOPICS: [&str; 2] = ["pastes", "events"];
const WRITES_AT_ONCE: usize = 16;

pub enum SavedIndex {
    Embedded(SavedDatabase),
    Cluster(BTreeMap<String, Vec<String>>),
}

impl SavedIndex {
    pub async fn of(deployment: &Deployment) -> Self {
        if !deployment.is_cluster() {
            return Self::Embedded(SavedDatabase::of(deployment, "index/index.db"));
        }
        let settings = deployment.settings().cassandra;
        let mut tables = rows_as_json(&cassandra(&settings).await, &settings.keyspace).await;
        // JSON does not carry a row's time to live, and these would have lapsed.
        let is_brief = |row: &String| ["\"notices\"", "\"lease/"].iter().any(|word| row.contains(word));
        tables.get_mut("documents").unwrap().retain(|row| !is_brief(row));
        tables.remove("format");
        Self::Cluster(tables)
    }

    pub async fn put_back(&self, deployment: &Deployment) {
        let tables = match self {
            Self::Embedded(database) => return database.put_back(deployment),
            Self::Cluster(tables) => tables,
        };
        let Cassandra { keyspace, .. } = &deployment.settings().cassandra;
        let session = &cassandra(&deployment.settings().cassandra).await;
        for (table, rows) in tables {
            session.query_unpaged(format!("TRUNCATE {keyspace}.{table}"), ()).await.unwrap();
            let insert = &session.prepare(format!("INSERT INTO {keyspace}.{table} JSON ?")).await.unwrap();
            let write = |row| async move { drop(session.execute_unpaged(insert, (row,)).await.unwrap()) };
            stream::iter(rows).for_each_concurrent(WRITES_AT_ONCE, write).await;
        }
    }
}

/// The topics `pastes` and `events`. A cluster's keep their ids and their groups' offsets.
pub enum SavedLog<'a> {
    Embedded([SavedDatabase; 2]),
    Cluster { stack: &'a Stack, folders: Vec<(PathBuf, PathBuf)> },
}

impl<'a> SavedLog<'a> {
    /// A cluster needs a stack of its own.
    pub async fn of(deployment: &Deployment, stack: Option<&'a Stack>) -> Self {
        let Some(stack) = stack else {
            return Self::Embedded(TOPICS.map(|topic| SavedDatabase::of(deployment, &format!("log/{topic}.db"))));
        };
        stack.kill("kafka").await;
        let (mut folders, kafka) = (Vec::new(), deployment.settings().kafka);
        for topic in TOPICS {
            for partition in 0..kafka.partitions.get() {
                let folder = stack.folder().join(format!("kafka/data/{}{topic}-{partition}", kafka.prefix));
                let copy = new_path(deployment);
                copy_folder(&folder, &copy);
                folders.push((folder, copy));
            }
        }
        stack.restore().await;
        Self::Cluster { stack, folders }
    }

    pub async fn put_back(&self, deployment: &Deployment) {
        match self {
            Self::Embedded(databases) => databases.iter().for_each(|database| database.put_back(deployment)),
            Self::Cluster { stack, folders } => {
                stack.kill("kafka").await;
                for (folder, copy) in folders {
                    std::fs::remove_dir_all(folder).unwrap();
                    copy_folder(copy, folder);
                }
                stack.restore().await;
            }
        }
    }
}

/// It goes back row by row, since other processes may have the file open.
pub struct SavedDatabase {
    name: String,
    copy: String,
}

impl SavedDatabase {
    fn of(deployment: &Deployment, name: &str) -> Self {
        let saved = Self { name: name.to_owned(), copy: new_path(deployment).display().to_string() };
        connect(deployment, name).execute("VACUUM INTO ?", [&saved.copy]).unwrap();
        saved
    }

    fn put_back(&self, deployment: &Deployment) {
        let db = connect(deployment, &self.name);
        db.execute("ATTACH ? AS copy", [&self.copy]).unwrap();
        let mut names = db.prepare("SELECT name FROM main.sqlite_schema WHERE type = 'table'").unwrap();
        let tables = names.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
        let each = tables.map(|it| format!("DELETE FROM main.{it}; INSERT INTO main.{it} SELECT * FROM copy.{it};"));
        db.execute_batch(&format!("BEGIN IMMEDIATE; {} COMMIT", each.collect::<String>())).unwrap();
    }
}

/// Holds up every write to one of the embedded databases, until the connection is dropped.
pub fn lock_database(deployment: &Deployment, name: &str) -> Connection {
    let db = connect(deployment, name);
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    db
}

fn connect(deployment: &Deployment, name: &str) -> Connection {
    let db = Connection::open(deployment.settings().data_dir.join(name)).unwrap();
    db.busy_timeout(PATIENCE).unwrap();
    db
}

pub async fn cassandra(Cassandra { nodes, username, password, .. }: &Cassandra) -> Session {
    let builder = SessionBuilder::new().user(username.as_ref().unwrap(), &password.as_ref().unwrap().0);
    builder.known_nodes(nodes).fetch_schema_metadata(false).build().await.unwrap()
}

/// By table.
pub async fn rows_as_json(session: &Session, keyspace: &str) -> BTreeMap<String, Vec<String>> {
    let texts = async |query: String| -> Vec<String> {
        // In pages, since Cassandra refuses a request that passes too many tombstones.
        let rows = session.query_iter(query, ()).await.unwrap().rows_stream::<(String,)>().unwrap();
        rows.map(|row| row.unwrap().0).collect().await
    };
    let mut tables = BTreeMap::new();
    for table in texts(format!("SELECT table_name FROM system_schema.tables WHERE keyspace_name = '{keyspace}'")).await
    {
        let rows = texts(format!("SELECT JSON * FROM {keyspace}.{table}")).await;
        tables.insert(table, rows);
    }
    tables
}

fn new_path(deployment: &Deployment) -> PathBuf {
    deployment.path(&format!("saved-{:016x}", rand::random::<u64>()))
}

fn copy_folder(from: &Path, to: &Path) {
    assert!(std::process::Command::new("cp").arg("--archive").args([from, to]).status().unwrap().success());
}
