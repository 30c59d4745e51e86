//! Sends the traffic to a node over HTTP, as any client would.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::header::{REFERER, RETRY_AFTER, USER_AGENT};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use spillway_domain::time::Lifetime;
use url::Url;

use super::traffic::{Read, Traffic};
use crate::commands::client::API_KEY_VARIABLE;
use crate::commands::progress;

const AT_ONCE: usize = 8;
const ITEMS_A_BATCH: usize = 500;
const REPLY_WITHIN: Duration = Duration::from_secs(60);
/// How long one request may wait, in all, for a server that says to try again.
const LONGEST_WAIT_SECONDS: u64 = 120;

pub struct Sender {
    http: Client,
    /// With no `/` at its end.
    base: String,
    api_key: Option<String>,
    expires: Lifetime,
}

#[derive(Deserialize)]
struct CreatedPaste {
    key: String,
    paste_id: i64,
    delete_token: String,
}

impl Sender {
    pub fn new(url: &Url, api_key: Option<String>, expires: Lifetime) -> Result<Self> {
        let builder = Client::builder().timeout(REPLY_WITHIN).user_agent("spillway-demo");
        let http = if is_loopback(url) { builder.no_proxy() } else { builder }.build()?;
        Ok(Self { http, base: url.as_str().trim_end_matches('/').to_owned(), api_key, expires })
    }

    /// Whether the server knows our key.
    pub async fn is_known(&self) -> Result<bool> {
        Ok(self.send(|| self.authorized(Method::GET, "/api/v1/pastes")).await?.status().is_success())
    }

    /// Returns what was sent, in words.
    pub async fn send_all(&self, traffic: &Traffic) -> Result<String> {
        let pastes = each("Pasting", &traffic.pastes, async |paste| self.paste(paste).await).await?;
        each("Reading", &traffic.reads, async |read| self.read(read, &pastes[read.paste]).await).await?;
        each("Browsing", &traffic.browsers, async |&person| self.browse(person).await).await?;

        let posted = if self.post("/api/v1/events", &events(traffic, &pastes)).await?
            && self.post("/api/v1/logs", &traffic.log_lines).await?
        {
            format!("{} posted events and {} log lines", traffic.events.len(), traffic.log_lines.len())
        } else {
            format!("no posted events or log lines, which take a producer's key in {API_KEY_VARIABLE}")
        };
        each("Deleting", &traffic.deletions, async |&index| self.delete(&pastes[index]).await).await?;
        let (made, reads, viral) = (pastes.len(), traffic.reads.len(), pastes[traffic.viral].paste_id);
        Ok(format!("Sent synthetic traffic: {made} pastes, {reads} reads, {posted}. Paste {viral} went viral."))
    }

    async fn paste(&self, paste: &Value) -> Result<CreatedPaste> {
        let mut paste = paste.clone();
        paste["expires"] = json!(self.expires);
        Ok(self.send_checked(|| self.authorized(Method::POST, "/api/v1/pastes").json(&paste)).await?.json().await?)
    }

    async fn read(&self, read: &Read, paste: &CreatedPaste) -> Result<()> {
        let request = || {
            let visit = self.visit(&format!("/raw/{}", paste.key), read.person);
            read.referrer.iter().fold(visit, |visit, host| visit.header(REFERER, format!("https://{host}/")))
        };
        Ok(self.send_checked(request).await?.bytes().await.map(drop)?)
    }

    async fn browse(&self, person: usize) -> Result<()> {
        Ok(self.send_checked(|| self.visit("/api/v1/public?limit=10", person)).await?.bytes().await.map(drop)?)
    }

    async fn delete(&self, paste: &CreatedPaste) -> Result<()> {
        let path = format!("/api/v1/pastes/{}", paste.key);
        let request = || self.authorized(Method::DELETE, &path).header("x-token", &paste.delete_token);
        self.send_checked(request).await.map(drop)
    }

    /// Returns whether the server lets our key post.
    async fn post(&self, path: &str, items: &[Value]) -> Result<bool> {
        for batch in items.chunks(ITEMS_A_BATCH) {
            let reply = self.send(|| self.authorized(Method::POST, path).json(batch)).await?;
            if matches!(reply.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                return Ok(false);
            }
            let receipt: Value = self.accepted(reply).await?.json().await?;
            ensure!(receipt["accepted"] == batch.len(), "{path} rejected an item: {}", receipt["rejected"][0]);
        }
        Ok(true)
    }

    fn authorized(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.base));
        self.api_key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// All requests come from one address, so the user agent is what makes each person a separate visitor.
    fn visit(&self, path: &str, person: usize) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.base)).header(USER_AGENT, format!("spillway-demo (visitor {person})"))
    }

    async fn send_checked(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        self.accepted(self.send(request).await?).await
    }

    /// Waits and tries again as long as the server asks for that, as its rate limits do.
    async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        let mut seconds_left = LONGEST_WAIT_SECONDS;
        loop {
            let reply = request().send().await.map_err(reqwest::Error::without_url);
            let reply = reply.with_context(|| format!("no answer from {}", self.base))?;
            let asked = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
            let Some(seconds) = asked.map(|seconds| seconds.max(1)).filter(|&seconds| seconds <= seconds_left) else {
                return Ok(reply);
            };
            seconds_left -= seconds;
            tokio::time::sleep(Duration::from_secs(seconds)).await;
        }
    }

    async fn accepted(&self, reply: Response) -> Result<Response> {
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let problem: Value = reply.json().await.unwrap_or_default();
        bail!("{} answered {status}: {}", self.base, problem["detail"].as_str().unwrap_or("is it a Spillway server?"))
    }
}

/// Each run has event ids of its own, or a second run would look like retries of the first.
fn events(traffic: &Traffic, pastes: &[CreatedPaste]) -> Vec<Value> {
    let run = pastes[0].paste_id;
    let events = traffic.events.iter().map(|event| {
        let mut members = event.members.clone();
        members["event_id"] = json!(format!("demo-{run}-{}", event.number));
        members["paste"] = json!(event.paste.map(|index| &pastes[index].key));
        members
    });
    events.collect()
}

async fn each<T, U>(doing: &'static str, items: &[T], send: impl AsyncFn(&T) -> Result<U>) -> Result<Vec<U>> {
    let bar = progress::bar(doing, items.len() as u64);
    stream::iter(items).map(|item| send(item)).buffered(AT_ONCE).inspect(|_| bar.inc(1)).try_collect().await
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
