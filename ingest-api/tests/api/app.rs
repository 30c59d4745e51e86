//! A running node, and the helpers by which the tests send it requests.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use reqwest::header::HeaderMap;
use reqwest::multipart::{Form, Part};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;
use spillway_domain::Stores;
use spillway_domain::accounts::{Role, TableAccess, add_user, find_user, start_session};
use spillway_domain::paste::LinkCipher;
use spillway_domain::services::Services;
use spillway_domain::services::pipeline::PipelineControl;
use spillway_domain::services::sql::QueryService;
use spillway_domain::settings::Settings;
use spillway_domain::stores::cache::Cache;
use spillway_domain::stores::index::{PasteRow, PasteState};
use spillway_domain::stores::log::Topic;
use spillway_ingest_api::{NodeRole, serve};
use spillway_schemas::RejectRecord;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::avro;
use crate::fake_lake::FakeLake;
use crate::faults::Faults;

pub const MIB: usize = 1 << 20;
pub const DEADLINE: Duration = Duration::from_secs(60);

static METRICS: LazyLock<PrometheusHandle> = LazyLock::new(|| PrometheusBuilder::new().install_recorder().unwrap());

pub struct TestApp {
    pub address: SocketAddr,
    /// The stores as they are; the node sees them through `faults`.
    pub stores: Stores,
    pub faults: Faults,
    pub lake: Arc<FakeLake>,
    pub services: Services,
    settings: Settings,
    client: Client,
    stop: CancellationToken,
    serving: Option<JoinHandle<std::io::Result<()>>>,
    folder: Arc<TempDir>,
}

/// An install that has yet to start. Its rate limits are off.
pub struct Builder {
    settings: Settings,
    cache: Option<Arc<dyn Cache>>,
    lake: Arc<FakeLake>,
    services: Services,
}

impl Builder {
    pub fn settings(mut self, configure: impl FnOnce(&mut Settings)) -> Self {
        configure(&mut self.settings);
        self
    }

    pub fn cache(self, cache: Arc<dyn Cache>) -> Self {
        Self { cache: Some(cache), ..self }
    }

    pub fn pipeline(self, pipeline: Arc<dyn PipelineControl>) -> Self {
        Self { services: Services { pipeline, ..self.services }, ..self }
    }

    pub fn sql(self, sql: Arc<dyn QueryService>) -> Self {
        Self { services: Services { sql, ..self.services }, ..self }
    }

    pub async fn start(mut self) -> TestApp {
        LazyLock::force(&METRICS);
        let folder = Arc::new(TempDir::new().unwrap());
        self.settings.data_dir = folder.path().into();
        let mut stores = spillway_backends::init(&self.settings).await.unwrap();
        stores.cache = self.cache.take().unwrap_or(stores.cache);
        self.node(NodeRole::All, stores, folder)
    }

    fn node(self, role: NodeRole, stores: Stores, folder: Arc<TempDir>) -> TestApp {
        let Self { settings, lake, services, .. } = self;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (faults, stop) = (Faults::default(), CancellationToken::new());
        let serving = tokio::spawn({
            let (stores, services) = (faults.around(&stores), services.clone());
            let (settings, stop) = (settings.clone(), stop.clone());
            async move { serve(listener, role, stores, services, &settings, stop).await }
        });
        let client = Client::builder().no_proxy().redirect(Policy::none()).timeout(DEADLINE).build().unwrap();
        TestApp { address, stores, faults, lake, services, settings, client, stop, serving: Some(serving), folder }
    }
}

impl TestApp {
    pub fn builder() -> Builder {
        let lake = Arc::new(FakeLake::default());
        let services = Services { statistics: lake.clone(), sql: lake.clone(), pipeline: lake.clone() };
        Builder { settings: Settings::default(), cache: None, lake, services }.settings(|it| it.limits.enabled = false)
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub async fn with(configure: impl FnOnce(&mut Settings)) -> Self {
        Self::builder().settings(configure).start().await
    }

    /// Another node of the same install.
    pub fn sibling(&self, role: NodeRole) -> Self {
        self.alike().node(role, self.stores.clone(), self.folder.clone())
    }

    pub fn sibling_with(&self, configure: impl FnOnce(&mut Settings)) -> Self {
        self.alike().settings(configure).node(NodeRole::All, self.stores.clone(), self.folder.clone())
    }

    fn alike(&self) -> Builder {
        Builder {
            settings: self.settings.clone(),
            cache: None,
            lake: self.lake.clone(),
            services: self.services.clone(),
        }
    }

    /// What SIGTERM does.
    pub fn tell_to_stop(&self) {
        self.stop.cancel();
    }

    /// A clean stop, after which every event is in the log.
    pub async fn stop(&mut self) {
        self.stop.cancel();
        tokio::time::timeout(DEADLINE, self.serving.take().unwrap()).await.unwrap().unwrap().unwrap();
    }

    /// A new user's API key.
    pub async fn user(&self, name: &str, role: Role) -> String {
        add_user(&*self.stores.index, name.parse().unwrap(), role, TableAccess::All).await.unwrap()
    }

    /// The `Cookie` header of a new session, of a user who is made if need be.
    pub async fn log_in(&self, name: &str, role: Role) -> String {
        let find = async || find_user(&*self.stores.index, &name.parse().unwrap()).await.unwrap();
        if find().await.is_none() {
            self.user(name, role).await;
        }
        let token = start_session(&*self.stores.index, &find().await.unwrap(), None, 10 * DEADLINE).await.unwrap();
        if self.settings.public_url.is_none() {
            return format!("spillway_login={token}");
        }
        let description = self.get("/api/v1/openapi.json").reply().await.json();
        format!("{}={token}", description["components"]["securitySchemes"]["login"]["name"].as_str().unwrap())
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    pub fn delete(&self, paste: &TestPaste) -> RequestBuilder {
        self.request(Method::DELETE, &paste.api())
    }

    /// Uploads anonymously, with the options of `query`.
    pub async fn paste(&self, query: &str, text: impl Into<reqwest::Body>) -> TestPaste {
        self.post(&format!("/?{query}")).body(text).reply().await.pasted()
    }

    pub async fn paste_as(&self, api_key: &str, query: &str, text: &'static str) -> TestPaste {
        self.post(&format!("/?{query}")).bearer_auth(api_key).body(text).reply().await.pasted()
    }

    pub async fn paste_files(&self, query: &str, files: &[(&str, &[u8])]) -> TestPaste {
        self.post(&format!("/?{query}")).multipart(form_of(files)).reply().await.pasted()
    }

    /// A request to edit the paste with its token.
    pub fn put(&self, paste: &TestPaste) -> RequestBuilder {
        self.request(Method::PUT, &paste.api()).header("x-token", &paste.token)
    }

    pub async fn edit(&self, paste: &TestPaste, text: &str) -> Value {
        self.put(paste).json(&serde_json::json!({ "text": text })).reply().await.is(200).json()
    }

    pub async fn read(&self, paste: &TestPaste) -> Reply {
        self.get(&paste.raw()).reply().await
    }

    pub async fn describe(&self, paste: &TestPaste) -> Value {
        self.get(&paste.api()).reply().await.is(200).json()
    }

    pub async fn row(&self, paste: &TestPaste) -> PasteRow {
        let key = LinkCipher::new(&self.stores.install).resolve(paste.key.parse().unwrap()).unwrap();
        match self.stores.index.find(key).await.unwrap() {
            PasteState::Stored(row) => *row,
            other => panic!("the paste is {other:?}"),
        }
    }

    /// Sends bytes that no well-behaved client would.
    pub async fn connect(&self, sent: &str) -> TcpStream {
        let mut connection = TcpStream::connect(self.address).await.unwrap();
        connection.write_all(sent.as_bytes()).await.unwrap();
        connection
    }

    pub async fn records(&self, topic: Topic) -> Vec<Bytes> {
        let mut records = Vec::new();
        for (partition, offsets) in self.stores.log.describe(topic).await.unwrap().held {
            let mut scan = self.stores.log.scan(topic, partition, offsets);
            while let Some(read) = scan.next().await.unwrap() {
                records.extend(read.into_iter().map(|record| record.payload));
            }
        }
        records
    }

    pub async fn rejects(&self, topic: Topic) -> Vec<RejectRecord> {
        self.records(topic).await.iter().filter_map(|record| RejectRecord::decode(record)).collect()
    }

    /// A topic's other records, each of which the lake must be able to take.
    pub async fn rows(&self, topic: Topic) -> Vec<Value> {
        let records = self.records(topic).await;
        records.iter().filter(|record| RejectRecord::decode(record).is_none()).map(|it| avro::row(topic, it)).collect()
    }

    pub async fn assert_nothing_stored(&self) {
        for topic in Topic::OWN {
            assert_eq!(self.records(topic).await.len(), 0, "in {topic}");
        }
        assert_eq!(self.faults.calls("index.insert"), 0);
    }
}

impl Drop for TestApp {
    fn drop(&mut self) {
        // actix's threads outlive a test's runtime unless they are told to stop.
        self.stop.cancel();
        if let Some(serving) = self.serving.take() {
            self.faults.clear_all();
            let _ = tokio::task::block_in_place(|| futures::executor::block_on(serving));
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct TestPaste {
    pub key: String,
    pub token: String,
}

impl TestPaste {
    pub fn link(&self) -> String {
        format!("/{}", self.key)
    }

    pub fn raw(&self) -> String {
        format!("/raw/{}", self.key)
    }

    pub fn api(&self) -> String {
        format!("/api/v1/pastes/{}", self.key)
    }
}

pub trait SendExt {
    async fn reply(self) -> Reply;
}

impl SendExt for RequestBuilder {
    /// Also holds every reply to the rules that have no exception.
    async fn reply(self) -> Reply {
        let response = self.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let is_api = response.url().path().starts_with("/api/v1/");
        let is_asset = response.url().path().starts_with("/assets/");
        let reply = Reply { status, headers, is_api, body: response.bytes().await.unwrap() };
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
        assert_eq!(reply.header("x-request-id").len(), 16);
        let caching = reply.header("cache-control");
        let is_revalidated = caching == "private, no-cache" || caching.starts_with("public, s-maxage=");
        assert!(is_asset || caching == "no-store" || (is_revalidated && reply.has("etag")), "{caching}");
        assert_eq!(reply.has("retry-after"), status == 429 || status == 503);
        assert_eq!(reply.has("www-authenticate"), status == 401);
        reply
    }
}

pub struct Reply {
    pub status: u16,
    pub body: Bytes,
    headers: HeaderMap,
    is_api: bool,
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.300}", self.text());
        self
    }

    /// A problem document under `/api/v1`, and one plain line elsewhere, that mentions `cause`.
    #[track_caller]
    pub fn refuses(self, status: u16, cause: &str) -> Self {
        let reply = self.is(status);
        let said = if reply.is_api {
            assert_eq!(reply.header("content-type"), "application/problem+json");
            assert_eq!(reply.json()["status"], status);
            reply.json()["detail"].as_str().unwrap().to_owned()
        } else {
            assert_eq!(reply.header("content-type"), "text/plain; charset=utf-8");
            assert_eq!(reply.text().lines().count(), 1);
            reply.text()
        };
        assert!(said.contains(cause), "{said:?} does not mention {cause:?}");
        reply
    }

    #[track_caller]
    pub fn pasted(self) -> TestPaste {
        let reply = self.is(201);
        let (url, token) = if reply.is_api {
            let field = |name| reply.json()[name].as_str().map(str::to_owned).unwrap();
            (field("url"), field("delete_token"))
        } else {
            (reply.text().strip_suffix('\n').unwrap().to_owned(), reply.header("x-token").to_owned())
        };
        TestPaste { key: url.rsplit('/').next().unwrap().to_owned(), token }
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn headers_named(&self, name: &str) -> impl Iterator<Item = &str> {
        self.headers.get_all(name).into_iter().map(|value| value.to_str().unwrap())
    }

    pub fn has(&self, header: &str) -> bool {
        self.headers.contains_key(header)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + DEADLINE;
    while !holds().await {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// All that the server says before it closes the connection.
pub async fn until_closed(mut connection: TcpStream) -> String {
    let mut said = Vec::new();
    // A reset closes it too.
    let _ = tokio::time::timeout(DEADLINE, connection.read_to_end(&mut said)).await.expect("the server hangs up");
    String::from_utf8_lossy(&said).into_owned()
}

/// A counter's value, over all the tests of this process.
pub fn counter(name: &str) -> u64 {
    METRICS.render().lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0)
}

pub fn form_of(files: &[(&str, &[u8])]) -> Form {
    let part = |&(name, bytes): &(&str, &[u8])| Part::bytes(bytes.to_vec()).file_name(name.to_owned());
    files.iter().fold(Form::new(), |form, file| form.part("file", part(file)))
}

/// It starts as a PNG does, and is no text.
pub fn png(size: usize) -> Vec<u8> {
    b"\x89PNG\r\n\x1a\n\0".iter().copied().chain((0..).map(|at| (at % 251) as u8)).take(size).collect()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes.as_ref()).and_then(|()| encoder.finish()).unwrap()
}

/// A body whose length is not declared.
pub fn chunked(bytes: Vec<u8>) -> reqwest::Body {
    let pieces: Vec<std::io::Result<_>> = bytes.chunks(50_000).map(|piece| Ok(piece.to_vec())).collect();
    reqwest::Body::wrap_stream(futures::stream::iter(pieces))
}
