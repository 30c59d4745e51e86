//! One install of Spillway, and the commands that an operator runs on it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use figment::Figment;
use figment::providers::Serialized;
use serde_json::Value;
use spillway_domain::Stores;
use spillway_domain::paste::{LinkCipher, PasteKey};
use spillway_domain::settings::{Profile, Settings};
use tempfile::TempDir;

use super::{Command, PATIENCE, Process, Stack, eventually, within};

/// Names another build of the binary, such as a release for a long run.
const BINARY_VARIABLE: &str = "SPILLWAY_TEST_BINARY";
const PYTHON_VARIABLE: &str = "SPILLWAY_TEST_PYTHON";
/// How soon `status` must be able to name a fault.
const NAMED_WITHIN: Duration = Duration::from_secs(30);

/// A clone is the same install, and may be given other settings.
#[derive(Clone)]
pub struct Deployment {
    folder: Arc<TempDir>,
    settings: Figment,
}

impl Deployment {
    pub fn embedded() -> Self {
        Self::in_folder(TempDir::with_prefix("spillway-e2e.").unwrap())
    }

    /// After `init`, for a scenario that begins with a command which only reads.
    pub async fn empty() -> Self {
        let deployment = Self::embedded();
        deployment.run(["init"]).await;
        deployment
    }

    pub fn in_folder(folder: TempDir) -> Self {
        let data_dir = folder.path().join("data");
        (Self { folder: Arc::new(folder), settings: Figment::new() })
            .with("profile", "embedded")
            .with("data_dir", data_dir)
            .with("lake.commit_every", "500ms")
            .with("writer.pack_every", "100ms")
            .with("limits.enabled", false)
    }

    /// On the shared stack, after `init`. That takes seconds, so cluster scenarios are few and long.
    pub async fn cluster() -> Self {
        let deployment = Self::on(&Stack::shared());
        deployment.run(["init"]).await;
        deployment
    }

    /// With topics, buckets and a keyspace of its own, which `init` has yet to make.
    pub fn on(stack: &Stack) -> Self {
        let name = format!("e2e{:012x}", rand::random::<u64>() >> 16);
        Self::with_usual_names(stack)
            .with("kafka.prefix", format!("{name}-"))
            .with("kafka.partitions", 2)
            .with("s3.pastes_bucket", format!("{name}-pastes"))
            .with("s3.lake_bucket", format!("{name}-lake"))
            .with("cassandra.keyspace", name)
    }

    pub fn with_usual_names(stack: &Stack) -> Self {
        let deployment = Self::embedded();
        let file: toml::Table = std::fs::read_to_string(stack.settings_file()).unwrap().parse().unwrap();
        Self { settings: deployment.settings.merge(Serialized::defaults(file)), ..deployment }
    }

    /// The same install with one setting changed, for the commands that are run through the result.
    pub fn with(&self, key: &str, value: impl serde::Serialize) -> Self {
        Self { folder: self.folder.clone(), settings: self.settings.clone().merge(Serialized::default(key, value)) }
    }

    pub fn settings(&self) -> Settings {
        self.settings.extract_lossy().unwrap()
    }

    pub fn is_cluster(&self) -> bool {
        self.settings().profile == Profile::Cluster
    }

    /// The deployment's stores, opened in the test's own process.
    pub async fn stores(&self) -> Stores {
        spillway_backends::open(&self.settings()).await.unwrap()
    }

    pub async fn stored_key(&self, link: &str) -> PasteKey {
        stored_key(&self.stores().await, link)
    }

    /// A place for the scenario's own files. Commands run in this folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name).to_str().unwrap().to_owned()
    }

    /// Any other program, run in the deployment's folder.
    pub fn program(&self, name: impl Into<OsString>) -> Command {
        Command::new(name, self.folder.clone())
    }

    /// `spillway` with no settings at all.
    pub fn bare_command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let binary = std::env::var_os(BINARY_VARIABLE).unwrap_or_else(|| env!("CARGO_BIN_EXE_spillway").into());
        self.program(binary).args(arguments)
    }

    /// `spillway` with this deployment's settings.
    pub fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let text = toml::to_string(&self.settings.extract::<toml::Table>().unwrap()).unwrap();
        let file = self.write(&format!("settings-{:08x}.toml", rand::random::<u32>()), text);
        self.bare_command(["--config", &file]).args(arguments)
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub async fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        self.command(arguments).succeeds().await
    }

    /// Runs a command that must fail, and returns its standard error.
    pub async fn refuses(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        self.command(arguments).fails().await
    }

    /// Starts `up`, `api` or `worker`. The first two get a free port, and are ready when this returns.
    pub async fn start(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Process {
        self.command(arguments).start().await
    }

    /// Returns the new user's API key.
    pub async fn add_user(&self, name: &str, role: &str) -> String {
        self.run(["user", "add", name, "--role", role]).await.trim_end().to_owned()
    }

    /// An array of objects.
    pub async fn sql(&self, query: &str) -> Value {
        serde_json::from_str(&self.run(["sql", query, "--format", "json"]).await).unwrap()
    }

    /// How many rows there are in `FROM {rows}`, such as `events WHERE kind = 'read'`.
    pub async fn count(&self, rows: &str) -> u64 {
        self.sql(&format!("SELECT count(*) AS n FROM {rows}")).await[0]["n"].as_u64().unwrap()
    }

    pub async fn status(&self) -> Value {
        self.command(["status", "--json"]).status().await
    }

    /// All that `status` prints, its problems included.
    pub async fn status_text(&self) -> String {
        let outcome = self.command(["status"]).finish().await;
        String::from_utf8(outcome.stdout).unwrap() + &outcome.stderr
    }

    /// Waits until a problem or a warning of `status` has these words.
    pub async fn status_names(&self, fault: &str) -> Value {
        within(NAMED_WITHIN, &format!("`status` says {fault:?}"), async || {
            let status = self.status().await;
            if alarms(&status).any(|line| line.contains(fault)) { Ok(status) } else { Err(format!("{status:#}")) }
        })
        .await
    }

    pub async fn status_clears(&self) {
        eventually("`status` has no problem or warning", async || {
            alarms(&self.status().await).next().map_or(Ok(()), |line| Err(line.to_owned()))
        })
        .await;
    }

    /// One store's entry in a status.
    pub fn store<'a>(status: &'a Value, name: &str) -> &'a Value {
        status["stores"].as_array().unwrap().iter().find(|store| store["name"] == name).unwrap()
    }

    /// One consumer's entry in the status.
    pub async fn consumer(&self, name: &str) -> Value {
        let status = self.status().await;
        let found = status["consumers"].as_array().unwrap().iter().find(|consumer| consumer["name"] == name);
        found.unwrap_or_else(|| panic!("no consumer `{name}` in {status:#}")).clone()
    }

    /// Waits until no consumer lags. The events of reads reach the log a moment after their replies.
    pub async fn drained(&self) {
        self.drained_within(PATIENCE).await;
    }

    pub async fn drained_within(&self, limit: Duration) {
        within(limit, "no consumer lags", async || {
            let status = self.status().await;
            let consumers = status["consumers"].as_array().unwrap();
            let is_drained = !consumers.is_empty() && consumers.iter().all(|consumer| consumer["lag"] == 0);
            is_drained.then_some(()).ok_or(format!("{status:#}"))
        })
        .await;
    }

    /// Runs a file of `python/` and returns the JSON that it prints. It finds the settings, as JSON, in `SITE`.
    pub async fn python(&self, script: &str, arguments: &[&str]) -> Value {
        let python = std::env::var_os(PYTHON_VARIABLE).expect("SPILLWAY_TEST_PYTHON, which compose/stack test sets");
        let command = self
            .program(python)
            .args([repository().join("cli/tests/e2e/python").join(script)])
            .args(arguments)
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .env("SITE", serde_json::to_string(&self.settings()).unwrap());
        serde_json::from_str(&command.succeeds().await).unwrap()
    }
}

fn alarms(status: &Value) -> impl Iterator<Item = &str> {
    ["problems", "warnings"].into_iter().flat_map(|list| status[list].as_array().unwrap()).filter_map(Value::as_str)
}

/// What the stores keep a paste under, given the key in its link.
pub fn stored_key(stores: &Stores, link: &str) -> PasteKey {
    LinkCipher::new(&stores.install).resolve(link.parse().unwrap()).unwrap()
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
