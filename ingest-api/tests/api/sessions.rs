use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::join_all;
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use spillway_domain::accounts::{Role, set_disabled};
use spillway_domain::stores::cache::Cache;
use spillway_domain::stores::index::Collection;
use spillway_domain::time::Period;
use spillway_ingest_api::NodeRole;

use crate::app::{Reply, SendExt, TestApp, eventually};
use crate::faults::Fault;

const PASSWORD: &str = "correct horse";
const ENDS_EVERYWHERE_WITHIN: Duration = Duration::from_secs(5);

/// The worst that a cache can be: it forgets nothing, whether it is told to or the time is up.
#[derive(Default)]
struct NeverEvictingCache(Mutex<HashMap<String, Bytes>>);

#[async_trait]
impl Cache for NeverEvictingCache {
    async fn get(&self, name: &str) -> Option<Bytes> {
        self.0.lock().get(name).cloned()
    }

    async fn set(&self, name: &str, value: Bytes, _: Duration) {
        self.0.lock().insert(name.to_owned(), value);
    }

    async fn delete(&self, _: &str) {}
}

async fn open_to_all() -> TestApp {
    TestApp::with(|settings| settings.auth.sign_up = true).await
}

async fn sign_up(app: &TestApp, name: &str, password: &str) -> Reply {
    app.post("/api/v1/users").json(&json!({"name": name, "password": password})).reply().await
}

async fn log_in(app: &TestApp, name: &str, password: &str) -> Reply {
    app.post("/api/v1/login").json(&json!({"name": name, "password": password})).reply().await
}

fn cookie(reply: &Reply) -> String {
    reply.header("set-cookie").split(';').next().unwrap().to_owned()
}

/// As one of Spillway's own pages would send it.
fn from_page(request: RequestBuilder, cookie: &str) -> RequestBuilder {
    request.header("cookie", cookie).header("sec-fetch-site", "same-origin")
}

async fn account(app: &TestApp, cookie: &str) -> Reply {
    app.get("/api/v1/account").header("cookie", cookie).reply().await
}

async fn change_password(app: &TestApp, cookie: &str, current: Option<&str>, new: &str) -> Reply {
    let request = from_page(app.request(Method::PUT, "/api/v1/account/password"), cookie);
    request.json(&json!({"current": current, "new": new})).reply().await
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_signs_up_unless_the_operator_allows_it() {
    sign_up(&TestApp::start().await, "ada", PASSWORD).await.refuses(403, "no sign-ups");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_user_has_the_least_role_and_a_name_that_nobody_else_gets() {
    let app = open_to_all().await;
    let replies = join_all(["Ada", "ada", "ADA"].map(|name| sign_up(&app, name, PASSWORD))).await;
    let (made, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(made.len(), 1);
    for reply in refused {
        reply.refuses(409, "exists already");
    }
    let shown = account(&app, &cookie(&made[0])).await.is(200).json();
    assert_eq!(shown, made[0].json());
    assert_eq!((&shown["role"], &shown["has_password"]), (&json!("user"), &json!(true)));

    sign_up(&app, "a b", PASSWORD).await.refuses(400, "name");
    sign_up(&app, "bo", "1234567").await.refuses(400, "8 to 256");
    sign_up(&app, "bo", &"x".repeat(257)).await.refuses(400, "8 to 256");
    let as_admin = json!({"name": "bo", "password": PASSWORD, "role": "admin"});
    app.post("/api/v1/users").json(&as_admin).reply().await.refuses(400, "`role`");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_login_does_not_say_what_was_wrong() {
    let app = open_to_all().await;
    app.user("keyed", Role::User).await;
    for name in ["ada", "banned"] {
        sign_up(&app, name, PASSWORD).await.is(201);
    }
    set_disabled(&*app.stores.index, &"banned".parse().unwrap(), true).await.unwrap();
    let tries = [("ada", "wrong horse"), ("ada", ""), ("bo", PASSWORD), ("a b", PASSWORD), ("keyed", PASSWORD)];
    for (name, password) in tries.into_iter().chain([("banned", PASSWORD)]) {
        assert!(!log_in(&app, name, password).await.refuses(401, "name or the password is wrong").has("set-cookie"));
    }
    assert_eq!(log_in(&app, "ADA", PASSWORD).await.is(200).json()["name"], "ada");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cookie_is_hidden_from_scripts_and_other_sites_and_follows_the_public_url() {
    for (public_url, attributes) in [
        (None, "HttpOnly; SameSite=Lax; Path=/; Max-Age=2592000"),
        (Some("http://example.org/paste/"), "HttpOnly; SameSite=Lax; Path=/paste; Max-Age=2592000"),
        (Some("https://example.org/paste/"), "HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=2592000"),
    ] {
        let app = TestApp::with(|it| (it.auth.sign_up, it.public_url) = (true, public_url.map(Into::into))).await;
        let reply = sign_up(&app, "ada", PASSWORD).await;
        assert_eq!(reply.header("set-cookie"), format!("{}; {attributes}", cookie(&reply)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_logout_ends_that_session_at_once_and_no_other() {
    let app = TestApp::start().await;
    let (laptop, phone) = (app.log_in("ada", Role::User).await, app.log_in("ada", Role::User).await);
    let private = from_page(app.post("/?visibility=private"), &laptop).body("mine").reply().await.pasted();
    let reply = from_page(app.post("/api/v1/logout"), &laptop).reply().await.is(204);
    assert!(reply.header("set-cookie").ends_with("Max-Age=0"));

    account(&app, &laptop).await.is(401);
    app.get(&private.raw()).header("cookie", &laptop).reply().await.is(404);
    app.get(&private.raw()).header("cookie", format!("theme=dark; {phone}")).reply().await.is(200);
    app.get("/api/v1/public").header("cookie", &laptop).reply().await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_lasts_for_its_ttl_and_no_longer() {
    let ttl = Period::seconds(3);
    let app = TestApp::with(|it| (it.auth.sign_up, it.auth.login_lifetime) = (true, ttl)).await;
    let (before, session, after) = (Instant::now(), cookie(&sign_up(&app, "ada", PASSWORD).await), Instant::now());
    eventually("the session expired", async || {
        let (asked, status) = (Instant::now(), account(&app, &session).await.status);
        assert!(status == 200 || before.elapsed() >= ttl.0, "the session was refused within its TTL");
        assert!(status == 401 || asked < after + ttl.0 + ENDS_EVERYWHERE_WITHIN, "the session outlived its TTL");
        status == 401
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_password_needs_the_old_one_if_there_is_one() {
    let app = TestApp::start().await;
    let first = app.log_in("ada", Role::User).await;
    let second = cookie(&change_password(&app, &first, None, PASSWORD).await.is(200));
    account(&app, &first).await.is(401);

    change_password(&app, &second, None, "battery staple").await.refuses(403, "current password");
    change_password(&app, &second, Some("wrong horse"), "battery staple").await.refuses(403, "current password");
    change_password(&app, &second, Some(PASSWORD), "short").await.refuses(400, "8 to 256");
    change_password(&app, &second, Some(PASSWORD), "battery staple").await.is(200);
    log_in(&app, "ada", PASSWORD).await.is(401);
    log_in(&app, "ada", "battery staple").await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_logout_a_new_password_and_a_ban_hold_on_other_nodes_though_the_cache_forgets_nothing() {
    let app = TestApp::builder().cache(Arc::new(NeverEvictingCache::default())).start().await;
    let other = app.sibling(NodeRole::Read);
    let mut cookies = Vec::new();
    for name in ["leaves", "changes", "changes", "banned"] {
        let cookie = app.log_in(name, Role::User).await;
        account(&other, &cookie).await.is(200);
        cookies.push(cookie);
    }
    from_page(app.post("/api/v1/logout"), &cookies[0]).reply().await.is(204);
    change_password(&app, &cookies[1], None, PASSWORD).await.is(200);
    for disabled in [true, false] {
        set_disabled(&*app.stores.index, &"banned".parse().unwrap(), disabled).await.unwrap();
    }
    tokio::time::sleep(ENDS_EVERYWHERE_WITHIN).await;
    for cookie in &cookies {
        account(&other, cookie).await.is(401);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_share_a_session_through_the_cache_and_believe_no_entry_that_was_tampered_with() {
    let cache = Arc::new(NeverEvictingCache::default());
    let app = TestApp::builder().cache(cache.clone()).start().await;
    let (other, ada) = (app.sibling(NodeRole::Read), app.log_in("ada", Role::User).await);
    let own_list = async |node: &TestApp| node.get("/api/v1/pastes").header("cookie", &ada).reply().await.status;
    other.faults.set("index.get", Fault::Down);
    assert_eq!(own_list(&other).await, 503);
    eventually("the cache served it", async || (own_list(&app).await, own_list(&other).await) == (200, 200)).await;

    for sealed in cache.0.lock().values_mut() {
        let json = str::from_utf8(&sealed[32..]).unwrap().replace(r#""role":"user""#, r#""role":"admin""#);
        assert!(json.contains("admin"));
        *sealed = [&sealed[..32], json.as_bytes()].concat().into();
    }
    app.sibling(NodeRole::Read).get("/api/v1/admin/reports").header("cookie", &ada).reply().await.is(403);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_with_a_cookie_is_taken_only_from_spillways_own_pages() {
    let app = TestApp::with(|settings| settings.public_url = Some("http://paste.example/p".into())).await;
    let (ada, by_address) = (app.log_in("ada", Role::User).await, format!("http://{}", app.address));
    for (header, value, status) in [
        ("sec-fetch-site", "same-origin", 201),
        ("origin", "http://paste.example", 201),
        ("origin", &by_address, 201),
        ("sec-fetch-site", "same-site", 403),
        ("sec-fetch-site", "cross-site", 403),
        ("origin", "http://paste.example.evil.example", 403),
        ("origin", "http://paste.example:81", 403),
        ("origin", "null", 403),
        ("referer", "http://paste.example/p", 403),
    ] {
        let reply = app.post("/").header("cookie", &ada).header(header, value).body("x").reply().await;
        assert_eq!(reply.status, status, "{header}: {value}");
    }
    let listed = app.get("/api/v1/pastes").header("cookie", &ada).header("sec-fetch-site", "cross-site").reply().await;
    assert_eq!(listed.json()["items"].as_array().unwrap().len(), 3);

    for path in ["/api/v1/login", "/api/v1/users", "/api/v1/logout"] {
        let forged = app.post(path).header("origin", "http://evil.example");
        forged.json(&json!({"name": "ada", "password": PASSWORD})).reply().await.refuses(403, "another site");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_index_holds_no_password_key_or_token() {
    let app = open_to_all().await;
    let session = cookie(&sign_up(&app, "ada", PASSWORD).await);
    let made = from_page(app.post("/api/v1/keys"), &session).body("{}").reply().await.is(201).json();
    let mut stored = String::new();
    for collection in [Collection::Users, Collection::ApiKeys, Collection::Sessions] {
        stored += &format!("{:?}", app.stores.index.all(collection).await.unwrap());
    }
    assert!(stored.contains("$argon2id$v=19$m=19456,t=2,"));
    for secret in [PASSWORD, made["api_key"].as_str().unwrap(), session.split_once('=').unwrap().1] {
        assert!(!stored.contains(secret));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_logins_is_shed_and_not_queued() {
    let app = TestApp::start().await;
    app.faults.set("index.get", Fault::AnswerHeld);
    let (replies, ()) = tokio::join!(join_all((0..100).map(|_| log_in(&app, "ada", PASSWORD))), async {
        app.faults.wait_for_calls("index.get", 100).await;
        app.faults.clear_all();
    });
    let shed = replies.into_iter().filter(|reply| reply.status != 401).map(|reply| reply.refuses(503, "passwords"));
    assert!((1..=68).contains(&shed.collect::<Vec<_>>().len()));
}
