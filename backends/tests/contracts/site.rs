//! An install to test, and things to put into it.

use std::path::PathBuf;
use std::time::Duration;

use aws_sdk_s3::config::{BehaviorVersion, Credentials, Region};
use jiff::Timestamp;
use spillway_domain::install::Install;
use spillway_domain::paste::{LinkCipher, Paste, PasteKey, checksum};
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::stores::log::Position;
use spillway_domain::{StoreError, StoreResult, Stores, Visibility};
use tempfile::TempDir;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};

/// How long anything may take on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Site {
    pub settings: Settings,
    _folder: Option<TempDir>,
}

impl Site {
    pub fn s3_client(&self) -> aws_sdk_s3::Client {
        let s3 = self.settings.s3.clone();
        let keys =
            Credentials::new(s3.access_key_id.unwrap(), s3.secret_access_key.unwrap().0, None, None, "the stack");
        let config = (aws_sdk_s3::Config::builder().behavior_version(BehaviorVersion::latest()))
            .region(Region::new(s3.region))
            .endpoint_url(s3.endpoint.unwrap())
            .force_path_style(true)
            .credentials_provider(keys);
        aws_sdk_s3::Client::from_conf(config.build())
    }

    pub fn embedded() -> Self {
        let folder = TempDir::with_prefix("spillway-contract.").unwrap();
        Self { settings: Settings { data_dir: folder.path().into(), ..Default::default() }, _folder: Some(folder) }
    }

    /// A cluster that has yet to go through `init`.
    pub fn blank() -> Self {
        let text = std::fs::read_to_string(stack_file("spillway.toml")).unwrap();
        let mut settings: Settings = toml::from_str(&text).unwrap();
        let name = unique_name();
        settings.kafka.prefix = format!("{name}-");
        settings.kafka.partitions = 2.try_into().unwrap();
        settings.s3.pastes_bucket = format!("{name}-pastes");
        settings.s3.lake_bucket = format!("{name}-lake");
        settings.cassandra.keyspace = name;
        Self { settings, _folder: None }
    }

    /// One cluster for the whole run, since a keyspace takes seconds to make. Tests keep apart by random names.
    pub async fn shared() -> Self {
        static SHARED: OnceCell<Settings> = OnceCell::const_new();
        let create = async || {
            let site = Self::blank();
            site.init().await;
            site.settings
        };
        Self { settings: SHARED.get_or_init(create).await.clone(), _folder: None }
    }

    /// The shared cluster, with topics that `init` has yet to make.
    pub async fn with_own_topics() -> Self {
        let mut site = Self::shared().await;
        site.settings.kafka.prefix = format!("{}-", unique_name());
        site
    }

    pub async fn init(&self) -> Stores {
        spillway_backends::init(&self.settings).await.unwrap()
    }

    pub async fn open(&self) -> Stores {
        spillway_backends::open(&self.settings).await.unwrap()
    }
}

pub fn stack_file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SPILLWAY_TEST_STACK").expect("SPILLWAY_TEST_STACK, which compose/stack test sets"))
        .join(name)
}

pub fn unique_name() -> String {
    format!("contract{:012x}", rand::random::<u64>() >> 16)
}

pub fn unique_key() -> PasteKey {
    (0..7).map(|_| rand::random_range('a'..='z')).collect::<String>().parse().unwrap()
}

pub fn at(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap()
}

/// An unlisted paste with no owner.
pub fn plain_row() -> PasteRow {
    let key = unique_key();
    let paste = Paste {
        id: 1,
        key,
        link: LinkCipher::new(&Install::random()).lengthen(key),
        owner: None,
        title: None,
        syntax: None,
        visibility: Visibility::Unlisted,
        burn: false,
        size: 4,
        checksum: checksum(b"text"),
        created_at: spillway_domain::time::now(),
        expires_at: None,
    };
    PasteRow { paste, position: Position { partition: 1, offset: 7 } }
}

/// The text of a failure that only an operator can mend.
#[track_caller]
pub fn refusal<T>(outcome: StoreResult<T>) -> String {
    match outcome.map(drop) {
        Err(StoreError::Refused(cause)) => cause.to_string(),
        other => panic!("expected a refusal, not {other:?}"),
    }
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} until {what}");
        sleep(Duration::from_millis(50)).await;
    }
}
