//! Single sign-on, against a provider that can be made to misbehave.

mod accounts;
mod fake_provider;
mod flow;
mod provider_faults;

use std::collections::BTreeMap;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use spillway_domain::accounts::all_users;
use spillway_domain::settings::{Secret, Settings};

use self::fake_provider::{CLIENT_ID, CLIENT_SECRET, FakeProvider};
use crate::app::{Reply, SendExt, TestApp};

struct Site {
    app: TestApp,
    provider: FakeProvider,
}

impl Site {
    async fn start() -> Self {
        Self::with(|_| {}).await
    }

    async fn with(configure: impl FnOnce(&mut Settings)) -> Self {
        let provider = FakeProvider::start().await;
        let app = TestApp::with(|settings| {
            let oidc = &mut settings.oidc;
            (oidc.issuer, oidc.client_id) = (Some(provider.issuer.clone()), Some(CLIENT_ID.into()));
            (oidc.client_secret, oidc.role_claim) = (Some(Secret(CLIENT_SECRET.into())), Some("groups".into()));
            (oidc.admins, oidc.analysts, oidc.users) = (vec!["ops".into()], vec!["data".into()], vec!["staff".into()]);
            configure(settings);
        });
        Self { app: app.await, provider }
    }

    /// The route by which the provider sends the browser back.
    async fn begin(&self, browser: &mut Browser, next: &str, claims: &Value) -> String {
        let sent = browser.send(self.app.get("/login/oidc").query(&[("next", next)])).await.is(303);
        self.provider.authorize(sent.header("location"), claims)
    }

    async fn attempt(&self, claims: &Value) -> (Browser, Reply) {
        let mut browser = Browser::default();
        let back = self.begin(&mut browser, "/mine", claims).await;
        let reply = browser.send(self.app.get(&back)).await;
        (browser, reply)
    }

    async fn log_in(&self, claims: &Value) -> Browser {
        let (browser, reply) = self.attempt(claims).await;
        assert_eq!(reply.is(303).header("location"), "/mine");
        browser
    }

    async fn account(&self, claims: &Value) -> Value {
        self.log_in(claims).await.send(self.app.get("/api/v1/account")).await.is(200).json()
    }

    /// The login fails with the login page, which names the cause and still leads to the destination.
    async fn refuses(&self, claims: &Value, status: u16, cause: &str) {
        let (browser, reply) = self.attempt(claims).await;
        assert!(says(reply, status, cause).contains("/login/oidc?next=%2Fmine"));
        assert_eq!(browser.cookies, BTreeMap::new(), "{cause}");
    }

    async fn names(&self) -> Vec<String> {
        all_users(&*self.app.stores.index).await.unwrap().iter().map(|user| user.name.to_string()).collect()
    }
}

#[derive(Default, Clone)]
struct Browser {
    cookies: BTreeMap<String, String>,
}

impl Browser {
    async fn send(&mut self, request: RequestBuilder) -> Reply {
        let cookies = Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}"))).join("; ");
        let request = request.header("accept", "text/html").header("sec-fetch-site", "same-origin");
        let reply = request.header("cookie", cookies).reply().await;
        for line in reply.headers_named("set-cookie") {
            match line.split(';').next().unwrap().split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        reply
    }

    async fn new_key(&mut self, app: &TestApp) -> String {
        self.send(app.post("/api/v1/keys").json(&json!({}))).await.is(201).json()["api_key"].as_str().unwrap().into()
    }
}

/// The claims of a member of staff, with `changes` laid over them.
fn ada(changes: Value) -> Value {
    let mut claims = json!({"sub": "1", "preferred_username": "ada", "email": "ada@example.org", "groups": ["staff"]});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims
}

/// Returns the page.
#[track_caller]
fn says(reply: Reply, status: u16, cause: &str) -> String {
    let page = reply.text();
    let alert = page.split_once("role=\"alert\"").and_then(|(_, rest)| rest.split_once("</p>")).unwrap_or_default().0;
    assert!(reply.status == status && alert.contains(cause), "{status} {cause}: got {} {alert}", reply.status);
    page
}
