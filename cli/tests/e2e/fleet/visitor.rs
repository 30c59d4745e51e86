//! Someone who has signed up in a browser.

use reqwest::header::{COOKIE, SET_COOKIE};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::support::{Client, Reply};

pub const PASSWORD: &str = "correct horse battery";

pub struct Visitor {
    /// `NAME=TOKEN`
    pub cookie: String,
}

impl Visitor {
    /// The deployment needs `auth.sign_up`.
    pub async fn sign_up(node: &Client) -> Self {
        let reply = node.post_json("/api/v1/users", &json!({"name": "ada", "password": PASSWORD})).await.expect(201);
        Self { cookie: reply.headers[SET_COOKIE].to_str().unwrap().split(';').next().unwrap().to_owned() }
    }

    pub async fn get(&self, node: &Client, path: &str) -> Reply {
        self.send(node.request(Method::GET, path)).await
    }

    pub async fn post(&self, node: &Client, path: &str, body: &'static str) -> Reply {
        self.send(node.request(Method::POST, path).body(body)).await
    }

    async fn send(&self, request: RequestBuilder) -> Reply {
        Reply::to(request.header(COOKIE, &self.cookie).header("sec-fetch-site", "same-origin")).await.unwrap()
    }
}
