//! `demo`: `traffic` makes up traffic, and `sender` sends it to a node.

mod real_rows;
mod sender;
mod traffic;

use std::net::{Ipv4Addr, TcpListener};

use anyhow::ensure;
use spillway_domain::accounts::{self, Role, TableAccess};
use spillway_domain::install::Stamp;
use spillway_domain::settings::{Profile, Settings};
use spillway_domain::time::Lifetime;
use spillway_ingest_api::NodeRole;
use spillway_stream_workers::Pipeline;
use tokio_util::sync::CancellationToken;
use url::Url;

use self::sender::{Sender, is_loopback};
use self::traffic::Traffic;
use super::client::API_KEY_VARIABLE;
use crate::commands::progress;
use crate::settings::Sources;
use crate::wiring;

const FIRST_QUERY: &str = "SELECT kind, count(*) AS events FROM events GROUP BY kind ORDER BY events DESC";

#[derive(clap::Args)]
pub struct Demo {
    /// A running server; a producer's key for it goes in SPILLWAY_API_KEY [default: a node of the demo's own]
    #[arg(long, env = "SPILLWAY_URL")]
    url: Option<Url>,
    /// How many pastes to make. There are 100 reads for each
    #[arg(long, value_name = "COUNT", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pastes: u16,
    /// The same seed gives the same traffic
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How long the pastes last. Their rows in the lake stay
    #[arg(long, value_name = "DURATION", default_value = "7d")]
    expires: Lifetime,
    /// Add to a lake even if it has real rows, or is a server's that cannot be checked
    #[arg(long)]
    mix: bool,
}

impl Demo {
    pub async fn run(self, settings: Settings, sources: Sources) -> anyhow::Result<()> {
        let traffic = Traffic::new(self.seed, self.pastes.into());
        let (summary, is_stored) = match &self.url {
            Some(url) => self.on_server(url, &traffic, &settings).await?,
            None => (self.on_own_node(&traffic, settings).await?, true),
        };
        println!("{summary}");
        let (outcome, flags) = match self.url.filter(|_| !is_stored) {
            Some(url) => {
                ("It reaches the lake within seconds. With an analyst's key, try", vec!["--url".into(), url.into()])
            }
            // A `--set` is not repeated, since it may hold a secret.
            None if sources.places.values().any(|it| it == "--set") => {
                ("It is all in the lake. With the same `--set`, try", sources.install_flags)
            }
            None => ("It is all in the lake. Try", sources.install_flags),
        };
        let words = ["spillway", "sql"].into_iter().chain(flags.iter().map(String::as_str)).chain([FIRST_QUERY]);
        println!("{outcome}:\n  {}", shlex::try_join(words)?);
        Ok(())
    }

    /// The node listens on loopback, for the demo alone. It works beside an `up` too, since they share the stores.
    async fn on_own_node(&self, traffic: &Traffic, mut settings: Settings) -> anyhow::Result<String> {
        settings.limits.enabled = false;
        let pipeline = wiring::init(&settings).await?;
        if !self.mix {
            real_rows::check_none(&pipeline).await?;
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let url = format!("http://{}", listener.local_addr()?).parse()?;
        let sender = Sender::new(&url, Some(new_producer(&pipeline).await?), self.expires)?;
        let (services, stop) = (wiring::services(&pipeline)?, CancellationToken::new());
        let stores = pipeline.stores.clone();
        let node = spillway_ingest_api::serve(listener, NodeRole::All, stores, services, &settings, stop.clone());
        let sending = async {
            let _then_the_node = stop.drop_guard_ref();
            sender.send_all(traffic).await
        };
        let (served, summary) = tokio::join!(node, sending);
        let summary = served.map(|()| summary)??;
        store(&pipeline).await?;
        Ok(summary)
    }

    /// Also says whether the traffic is known to be in the lake.
    async fn on_server(&self, url: &Url, traffic: &Traffic, settings: &Settings) -> anyhow::Result<(String, bool)> {
        let given_key = std::env::var(API_KEY_VARIABLE).ok().filter(|key| !key.is_empty());
        // A server on this machine may be running on these very stores, and then we can make a key for it.
        let may_be_ours =
            is_loopback(url) && (settings.profile == Profile::Cluster || settings.data_dir.join(Stamp::FILE).exists());
        if given_key.is_none() && may_be_ours {
            let pipeline = wiring::open(settings).await?;
            if !self.mix {
                real_rows::check_none(&pipeline).await?;
            }
            let sender = Sender::new(url, Some(new_producer(&pipeline).await?), self.expires)?;
            if sender.is_known().await? {
                let summary = sender.send_all(traffic).await?;
                store(&pipeline).await?;
                return Ok((summary, true));
            }
        }
        ensure!(self.mix, "cannot tell whether the lake of {url} has real rows: give `--mix` to add the demo's anyway");
        Ok((Sender::new(url, given_key, self.expires)?.send_all(traffic).await?, false))
    }
}

/// Returns the producer's API key, which lives only as long as this process.
async fn new_producer(pipeline: &Pipeline) -> anyhow::Result<String> {
    let name = format!("demo-{:08x}", rand::random::<u32>()).parse()?;
    Ok(accounts::add_user(pipeline.stores.index.as_ref(), name, Role::Producer, TableAccess::All).await?)
}

async fn store(pipeline: &Pipeline) -> anyhow::Result<()> {
    let left_behind = progress::during("Filling the lake", pipeline.maintain()).await?;
    left_behind.iter().for_each(|line| tracing::warn!("not drained: {line}"));
    Ok(())
}
