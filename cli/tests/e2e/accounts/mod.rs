//! Accounts across real nodes, the `user` command, what a node logs, and the API against its description.

mod commands;
mod description;
mod logging;
mod nodes;
mod sign_on;

use reqwest::Method;
use serde_json::json;

use crate::support::{Client, Deployment, Reply};

const PASSWORD: &str = "correct horse";

async fn set_password(deployment: &Deployment, name: &str, password: &str) {
    deployment.command(["user", "passwd", name]).stdin(format!("{password}\n")).succeeds().await;
}

async fn try_password(node: &Client, name: &str, password: &str) -> Reply {
    node.post_json("/api/v1/login", &json!({"name": name, "password": password})).await
}

/// A login's cookie, sent as Spillway's own pages would send it.
struct Browser {
    cookie: String,
}

impl Browser {
    async fn log_in(node: &Client, name: &str) -> Self {
        let reply = try_password(node, name, PASSWORD).await.expect(200);
        Self { cookie: reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned() }
    }

    async fn ask(&self, node: &Client, method: Method, path: &str) -> Reply {
        let request = node.request(method, path).header("cookie", &self.cookie).header("origin", &node.url);
        Reply::to(request).await.unwrap()
    }

    async fn is_logged_in(&self, node: &Client) -> bool {
        match self.ask(node, Method::GET, "/api/v1/account").await.status {
            200 => true,
            401 => false,
            other => panic!("the account's route answered {other}"),
        }
    }
}
