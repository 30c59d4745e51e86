//! A pipeline in a temporary folder, and the few verbs that the tests' scenarios need.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use spillway_analytics::sql::{self, Format, write_results};
use spillway_analytics::{LakeResult, TableName};
use spillway_domain::Visibility;
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::paste::{LinkCipher, Paste, Permutation, checksum};
use spillway_domain::services::pipeline::{ConsumerState, ConsumerStatus};
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::stores::log::Topic;
use spillway_domain::time::{self, Period};
use spillway_schemas::{EventKind, EventRecord};
use spillway_stream_workers::Pipeline;
use spillway_stream_workers::control::apply_flows::Change;
use spillway_stream_workers::control::flows_file::FlowsFile;
use spillway_stream_workers::control::manage_flows::FlowManager;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const WAIT_LIMIT: Duration = Duration::from_secs(90);

pub struct Fixture {
    pub pipeline: Pipeline,
    pub folder: TempDir,
}

pub struct Workers {
    stop: CancellationToken,
    task: AbortOnDropHandle<LakeResult<()>>,
}

impl Fixture {
    pub async fn new() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let folder = TempDir::new().unwrap();
        let mut settings = Settings { data_dir: folder.path().join("data"), ..Settings::default() };
        settings.lake.commit_every = Period(Duration::from_millis(100));
        settings.writer.pack_every = Some(Period(Duration::from_millis(100)));
        adjust(&mut settings);
        let pipeline = Pipeline::new(spillway_backends::init(&settings).await.unwrap(), settings).unwrap();
        pipeline.init_lake().await.unwrap();
        Self { pipeline, folder }
    }

    pub fn start_workers(&self) -> Workers {
        self.start_only(&[])
    }

    pub fn start_only(&self, names: &[&str]) -> Workers {
        let only: Vec<String> = names.iter().map(ToString::to_string).collect();
        let (pipeline, stop) = (self.pipeline.clone(), CancellationToken::new());
        let stopped = stop.clone();
        let task = tokio::spawn(async move { pipeline.supervisor().run(&only, stopped).await });
        Workers { stop, task: AbortOnDropHandle::new(task) }
    }

    pub async fn post(&self, events: impl IntoIterator<Item = Bytes>) {
        self.pipeline.stores.log.append_all(Topic::Events, events.into_iter().collect()).await.unwrap();
    }

    /// Appends a paste's record, as an upload that crashed before it wrote the row would leave it.
    pub async fn append_paste(&self, id: i64, body: &[u8], expires_at: Option<jiff::Timestamp>) -> PasteRow {
        let install = &self.pipeline.stores.install;
        let key = Permutation::new(install).key(id);
        let paste = Paste {
            id,
            key,
            link: LinkCipher::new(install).lengthen(key),
            owner: None,
            title: Some("a title".into()),
            syntax: None,
            visibility: Visibility::Unlisted,
            burn: false,
            size: body.len() as u32,
            checksum: checksum(body),
            created_at: time::now(),
            expires_at,
            is_encrypted: false,
            files_size: None,
            revision_of: None,
        };
        let record = paste.encode(Bytes::copy_from_slice(body));
        PasteRow::new(paste, self.pipeline.stores.log.append(Topic::Pastes, record).await.unwrap())
    }

    /// Whether any pack has this paste's body, byte for byte.
    pub async fn is_stored(&self, row: &PasteRow) -> bool {
        matches!(bodies::search(&*self.pipeline.stores.blobs, &row.paste).await.unwrap(), Body::Sound(_))
    }

    /// What happened to each flow, or why the file was refused.
    pub async fn try_apply(&self, file: &str) -> Result<Vec<(String, Change)>, String> {
        let file = file.parse::<FlowsFile>().map_err(|error| error.to_string())?;
        let planned = self.pipeline.applier().apply(&file).await.map_err(|error| error.to_string())?;
        Ok(planned.flows.iter().map(|flow| (flow.name.to_string(), flow.change)).collect())
    }

    pub async fn apply(&self, file: &str) {
        self.try_apply(file).await.unwrap();
    }

    pub async fn tune(&self, flow: &str, key: &str, value: &str) {
        FlowManager(&self.pipeline.stores).tune(&name(flow), &[(key.into(), value.into())]).await.unwrap();
    }

    /// Each row as an array of its values.
    pub async fn sql(&self, query: &str) -> Value {
        let mut json = Vec::new();
        write_results(sql::query(&self.pipeline.lake, query).await.unwrap(), Format::Json, &mut json).await.unwrap();
        let rows: Vec<serde_json::Map<String, Value>> = serde_json::from_slice(&json).unwrap();
        rows.into_iter().map(|row| row.into_values().collect::<Value>()).collect()
    }

    pub async fn status(&self, consumer: &str) -> ConsumerStatus {
        self.pipeline
            .monitor()
            .status()
            .await
            .unwrap()
            .consumers
            .into_iter()
            .find(|status| status.name == consumer)
            .unwrap()
    }

    pub async fn until(&self, consumer: &str, holds: impl Fn(&ConsumerStatus) -> bool) -> ConsumerStatus {
        let mut last = None;
        let wait = async {
            while !holds(last.insert(self.status(consumer).await)) {
                sleep(Duration::from_millis(200)).await;
            }
        };
        assert!(timeout(WAIT_LIMIT, wait).await.is_ok(), "gave up at {last:?}");
        last.unwrap()
    }

    pub async fn caught_up(&self, consumer: &str) {
        self.until(consumer, |status| status.lag == Some(0)).await;
    }

    pub async fn failure_of(&self, consumer: &str) -> String {
        self.until(consumer, |status| status.state == ConsumerState::Failed).await.cause.unwrap()
    }
}

impl Workers {
    pub async fn stop(mut self) {
        self.stop.cancel();
        (&mut self.task).await.unwrap().unwrap();
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

pub fn name(text: &str) -> TableName {
    text.parse().unwrap()
}

/// A like by the user `u`, with these properties.
pub fn event(id: &str, properties: &str) -> Bytes {
    let like = EventRecord::new(id, EventKind::Like, time::now().as_microsecond());
    EventRecord { user_id: Some("u"), properties: Some(properties), ..like }.encode()
}

pub fn events(ids: std::ops::Range<usize>) -> Vec<Bytes> {
    ids.map(|id| event(&id.to_string(), "{}")).collect()
}

/// A file with one flow that reads from the start.
pub fn flow(name: &str, query: &str) -> String {
    format!("[flows.{name}]\nfrom = 'earliest'\nquery = '''{query} '''\n")
}
