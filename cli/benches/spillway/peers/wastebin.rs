//! A wastebin that whoever runs the benchmarks has started, since no package has it.

use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use crate::pastes;
use crate::support::{Client, Deployment, Reply, eventually};
use crate::wrk::Wrk;

const EXITS_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Wastebin(Client);

impl FromStr for Wastebin {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        let url = url.trim_end_matches('/');
        let address = url.strip_prefix("http://").and_then(|address| address.parse::<SocketAddr>().ok());
        let is_local = address.is_some_and(|address| address.ip().is_loopback());
        is_local.then(|| Self(Client::new(url))).ok_or("give a loopback address, such as http://127.0.0.1:8088")
    }
}

impl Wastebin {
    pub const IS_MISSING: &str = "give `--wastebin URL`";

    pub fn given() -> Option<&'static Self> {
        crate::ARGUMENTS.wastebin.as_ref()
    }

    /// Its URL, once it answers: it may exit when wrk disconnects, and then has to be started again.
    pub async fn url(&self) -> &str {
        tokio::time::sleep(EXITS_WITHIN).await;
        eventually("wastebin answers", async || Reply::to(self.0.request(Method::GET, "/")).await).await;
        &self.0.url
    }

    pub async fn uploading<'a>(&self, deployment: &'a Deployment, text: &str) -> Wrk<'a> {
        let body = json!({"text": text}).to_string();
        Wrk::new(deployment, self.url().await).posting(&body).header("Content-Type", "application/json")
    }

    /// Returns the paths of their bytes.
    pub async fn fill(&self, count: usize) -> Vec<String> {
        self.url().await;
        let upload = async |text| {
            let made = self.0.post_json("/", &json!({"text": text})).await.expect(200).json();
            format!("/raw{}", made["path"].as_str().unwrap())
        };
        let paths = pastes::fill(count, upload).await;
        assert_eq!(self.0.get(&paths[0]).await.expect(200).text(), pastes::text(0));
        paths
    }
}
