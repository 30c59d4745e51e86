//! An install to test.

use spillway_domain::Stores;
use spillway_domain::settings::Settings;
use tempfile::TempDir;
#[cfg(feature = "cluster")]
use {
    crate::fixtures::unique_name,
    aws_sdk_s3::config::{BehaviorVersion, Credentials, Region},
    std::path::PathBuf,
    tokio::sync::OnceCell,
};

pub struct TestInstall {
    pub settings: Settings,
    _folder: Option<TempDir>,
}

impl TestInstall {
    pub fn embedded() -> Self {
        let folder = TempDir::with_prefix("spillway-contract.").unwrap();
        Self { settings: Settings { data_dir: folder.path().into(), ..Default::default() }, _folder: Some(folder) }
    }

    pub async fn init(&self) -> Stores {
        spillway_backends::init(&self.settings).await.unwrap()
    }
}

#[cfg(feature = "cluster")]
impl TestInstall {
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
            let install = Self::blank();
            install.init().await;
            install.settings
        };
        Self { settings: SHARED.get_or_init(create).await.clone(), _folder: None }
    }

    /// The shared cluster, with topics that `init` has yet to make.
    pub async fn with_own_topics() -> Self {
        let mut install = Self::shared().await;
        install.settings.kafka.prefix = format!("{}-", unique_name());
        install
    }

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

    pub async fn open(&self) -> Stores {
        spillway_backends::open(&self.settings).await.unwrap()
    }
}

#[cfg(feature = "cluster")]
pub fn stack_file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SPILLWAY_TEST_STACK").expect("SPILLWAY_TEST_STACK, which compose/stack test sets"))
        .join(name)
}
