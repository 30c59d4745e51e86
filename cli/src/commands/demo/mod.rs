//! `demo`: `traffic` makes up traffic, and `sender` sends it to a node.

mod real_rows;
mod sender;
mod traffic;

use std::net::{Ipv4Addr, TcpListener};

use anyhow::ensure;
use spillway_domain::accounts::{self, Role, TableAccess};
use spillway_domain::settings::Settings;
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

/// A line for each paused or failed consumer.
type LeftBehind = Vec<String>;

impl Demo {
    pub async fn run(self, settings: Settings, sources: Sources) -> anyhow::Result<()> {
        let traffic = Traffic::new(self.seed, self.pastes.into());
        let (summary, left_behind) = match &self.url {
            Some(url) => self.on_server(url, &traffic, &settings).await?,
            None => self.on_own_node(&traffic, settings).await.map(|(summary, left)| (summary, Some(left)))?,
        };
        println!("{summary}");
        let (outcome, flags) = match (left_behind, self.url) {
            (None, Some(url)) => (
                "The server's flows take it to the lake, unless they are paused. With an analyst's key, try".into(),
                vec!["--url".into(), url.into()],
            ),
            (left_behind, _) => {
                let place = match left_behind.filter(|lines| !lines.is_empty()) {
                    Some(lines) => format!("Some of it waits in the log:\n  {}\n", lines.join("\n  ")),
                    None => "It is all in the lake. ".into(),
                };
                // A `--set` is not repeated, since it may hold a secret.
                let has_set = sources.places.values().any(|it| it == "--set");
                (place + if has_set { "With the same `--set`, try" } else { "Try" }, sources.install_flags)
            }
        };
        let words = ["spillway", "sql"].into_iter().chain(flags.iter().map(String::as_str)).chain([FIRST_QUERY]);
        println!("{outcome}:\n  {}", shlex::try_join(words)?);
        Ok(())
    }

    /// The node listens on loopback, for the demo alone. It works beside an `up` too, since they share the stores.
    async fn on_own_node(&self, traffic: &Traffic, mut settings: Settings) -> anyhow::Result<(String, LeftBehind)> {
        (settings.limits.enabled, settings.sql.listen) = (false, None);
        let pipeline = wiring::init(&settings).await?;
        wiring::check_not_paused(&pipeline).await?;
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
        Ok((summary, store(&pipeline).await?))
    }

    /// What was left behind is not known for a server on other stores.
    async fn on_server(
        &self,
        url: &Url,
        traffic: &Traffic,
        settings: &Settings,
    ) -> anyhow::Result<(String, Option<LeftBehind>)> {
        let given_key = std::env::var(API_KEY_VARIABLE).ok().filter(|key| !key.is_empty());
        // A server on this machine may be running on these very stores, and then we can make a key for it.
        if given_key.is_none() && is_loopback(url) && wiring::has_install(settings) {
            let pipeline = wiring::open_to_change(settings).await?;
            if !self.mix {
                real_rows::check_none(&pipeline).await?;
            }
            let sender = Sender::new(url, Some(new_producer(&pipeline).await?), self.expires)?;
            if sender.is_known().await? {
                let summary = sender.send_all(traffic).await?;
                return Ok((summary, Some(store(&pipeline).await?)));
            }
        }
        ensure!(self.mix, "cannot tell whether the lake of {url} has real rows: give `--mix` to add the demo's anyway");
        Ok((Sender::new(url, given_key, self.expires)?.send_all(traffic).await?, None))
    }
}

/// Returns the producer's API key, which lives only as long as this process.
async fn new_producer(pipeline: &Pipeline) -> anyhow::Result<String> {
    let name = format!("demo-{:08x}", rand::random::<u32>()).parse()?;
    Ok(accounts::add_user(pipeline.stores.index.as_ref(), name, Role::Producer, TableAccess::All).await?)
}

async fn store(pipeline: &Pipeline) -> anyhow::Result<LeftBehind> {
    Ok(progress::during("Filling the lake", pipeline.maintain()).await?)
}
