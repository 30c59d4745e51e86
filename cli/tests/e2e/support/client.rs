//! An HTTP client of one node.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::HeaderMap;
use reqwest::{Body, Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::PATIENCE;

/// Well within `api.idle_timeout`: a request that meets the node's closing of an idle connection gets 408.
const REUSE_WITHIN: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Client {
    pub url: String,
    http: reqwest::Client,
    api_key: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Uploaded {
    pub key: String,
    pub delete_token: String,
}

impl Client {
    pub fn new(url: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().timeout(PATIENCE).pool_idle_timeout(REUSE_WITHIN);
        let http = http.build().unwrap();
        Self { url: url.to_owned(), http, api_key: None }
    }

    pub fn signed_in(&self, api_key: &str) -> Self {
        Self { api_key: Some(api_key.to_owned()), ..self.clone() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.api_key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await.unwrap()
    }

    pub async fn post(&self, path: &str, body: impl Into<Body>) -> Reply {
        Reply::to(self.request(Method::POST, path).body(body)).await.unwrap()
    }

    pub async fn post_json(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(body)).await.unwrap()
    }

    pub async fn upload(&self, text: impl Into<Body>) -> Uploaded {
        self.upload_with("", text).await
    }

    /// `options` is a query, such as `burn=1&expires=1h`.
    pub async fn upload_with(&self, options: &str, text: impl Into<Body>) -> Uploaded {
        self.post(&format!("/?{options}"), text).await.uploaded()
    }

    /// The bytes of a paste that must be there.
    pub async fn read(&self, key: &str) -> Bytes {
        self.get(&format!("/raw/{key}")).await.expect(200).body
    }

    pub async fn delete(&self, paste: &Uploaded) -> Reply {
        let request = self.request(Method::DELETE, &format!("/api/v1/pastes/{}", paste.key));
        Reply::to(request.header("x-token", &paste.delete_token)).await.unwrap()
    }

    /// Posts events that must all be accepted. It takes a producer's key.
    pub async fn post_events(&self, events: impl IntoIterator<Item = Value>) {
        let events: Vec<Value> = events.into_iter().collect();
        let reply = self.post_json("/api/v1/events", &events.as_slice().into()).await.expect(202).json();
        assert_eq!(reply["accepted"], events.len(), "{reply}");
    }
}

impl Reply {
    /// An error means that no whole reply came.
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let reply = request.send().await?;
        Ok(Self { status: reply.status().as_u16(), headers: reply.headers().clone(), body: reply.bytes().await? })
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "the reply was {:.300}", self.text());
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// What `POST /` or `POST /api/v1/pastes` made.
    #[track_caller]
    pub fn uploaded(self) -> Uploaded {
        let reply = self.expect(201);
        let Some(token) = reply.headers.get("x-token") else { return serde_json::from_value(reply.json()).unwrap() };
        let key = reply.text().trim_end().rsplit('/').next().unwrap().to_owned();
        Uploaded { key, delete_token: token.to_str().unwrap().to_owned() }
    }
}
