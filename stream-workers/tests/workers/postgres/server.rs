//! A PostgreSQL of the test's own, on a socket in a temporary folder.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::UnixStream;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

/// PostgreSQL does not run as root.
const NOBODY: u32 = 65534;
const WAIT_LIMIT: Duration = Duration::from_secs(60);

/// Each value as PostgreSQL writes it.
pub type Rows = Vec<Vec<Option<String>>>;

pub struct Postgres {
    client: Client,
    server: Child,
    _folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        let command = |program: &str| {
            let mut command = Command::new(program);
            if is_root {
                chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(folder.path()).args(["-D", "data"]).stderr(Stdio::null());
            command
        };
        // Text sorts by its bytes, as in the lake.
        let made = command("initdb").args(["--no-sync", "--username=test", "--locale=C.UTF-8"]).output();
        assert!(made.expect("PostgreSQL's initdb on PATH").status.success());
        let settings = ["--listen_addresses=", "--timezone=UTC", "--fsync=off", "--jit=off"];
        let server = command("postgres").args(settings).arg("-k").arg(folder.path()).spawn().unwrap();

        let connect = async {
            loop {
                if let Ok(socket) = UnixStream::connect(folder.path().join(".s.PGSQL.5432")).await
                    && let Ok(connected) =
                        Config::new().user("test").dbname("postgres").connect_raw(socket, NoTls).await
                {
                    return connected;
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let (client, connection) = tokio::time::timeout(WAIT_LIMIT, connect).await.unwrap();
        tokio::spawn(connection);
        Self { client, server, _folder: folder }
    }

    pub async fn rows(&self, query: &str) -> Result<Rows, String> {
        let messages = self.client.simple_query(query).await;
        let messages =
            messages.map_err(|error| error.as_db_error().expect("the query's own error").message().to_owned())?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).map(String::from)).collect()),
            _ => None,
        });
        Ok(rows.collect())
    }
}

impl Drop for Postgres {
    /// SIGQUIT, unlike SIGKILL, lets it end its own children and free its shared memory.
    fn drop(&mut self) {
        Command::new("sh").args(["-c", &format!("kill -QUIT {}", self.server.id())]).status().unwrap();
        self.server.wait().unwrap();
    }
}
