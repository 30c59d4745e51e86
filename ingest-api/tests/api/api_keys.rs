use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use spillway_domain::accounts::{MAX_KEYS, Role, set_disabled};
use spillway_domain::stores::index::Collection;
use spillway_ingest_api::NodeRole;

use crate::app::{Reply, SendExt, TestApp};

const REFUSED_EVERYWHERE_WITHIN: Duration = Duration::from_secs(2);

async fn add(app: &TestApp, api_key: &str, label: &str) -> Reply {
    app.post("/api/v1/keys").bearer_auth(api_key).json(&json!({"label": label})).reply().await
}

async fn list(app: &TestApp, api_key: &str) -> Reply {
    app.get("/api/v1/keys").bearer_auth(api_key).reply().await
}

async fn revoke(app: &TestApp, api_key: &str, key: &Value) -> Reply {
    let path = format!("/api/v1/keys/{}", key["id"].as_str().unwrap());
    app.request(Method::DELETE, &path).bearer_auth(api_key).reply().await
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_a_users_keys_works_until_they_revoke_it() {
    let app = TestApp::start().await;
    let (other, first, bo) =
        (app.sibling(NodeRole::Read), app.user("ada", Role::User).await, app.user("bo", Role::Admin).await);
    let made = add(&app, &first, "laptop").await.is(201).json();
    let second = made["api_key"].as_str().unwrap();
    let listed = list(&other, second).await.is(200).json();
    assert_eq!(listed["items"][1], json!({"id": made["id"], "label": "laptop", "created_at": made["created_at"]}));

    revoke(&app, &bo, &made).await.refuses(404, "no such API key");
    revoke(&app, second, &made).await.is(204);
    list(&app, second).await.refuses(401, "not valid");
    revoke(&app, &first, &made).await.is(404);
    tokio::time::sleep(REFUSED_EVERYWHERE_WITHIN).await;
    list(&other, second).await.is(401);
    assert_eq!(list(&other, &first).await.json()["items"].as_array().unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_has_a_bounded_number_of_keys_with_short_labels() {
    let app = TestApp::start().await;
    let ada = app.user("ada", Role::User).await;
    add(&app, &ada, &"x".repeat(65)).await.refuses(400, "label");
    add(&app, &ada, "two\nlines").await.refuses(400, "label");
    for _ in 1..MAX_KEYS {
        add(&app, &ada, "").await.is(201);
    }
    add(&app, &ada, "").await.refuses(409, "revoke one");
    assert_eq!(app.stores.index.all(Collection::ApiKeys).await.unwrap().len(), MAX_KEYS);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_disabled_users_key_is_refused_until_they_are_enabled() {
    let app = TestApp::start().await;
    let (ada, name) = (app.user("ada", Role::User).await, "ada".parse().unwrap());
    let paste = app.paste_as(&ada, "", "stays").await;
    set_disabled(&*app.stores.index, &name, true).await.unwrap();
    tokio::time::sleep(REFUSED_EVERYWHERE_WITHIN).await;
    list(&app, &ada).await.is(401);
    app.read(&paste).await.is(200);
    set_disabled(&*app.stores.index, &name, false).await.unwrap();
    list(&app, &ada).await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_and_a_sessions_token_cannot_stand_in_for_each_other() {
    let app = TestApp::start().await;
    let (api_key, cookie) = (app.user("ada", Role::User).await, app.log_in("ada", Role::User).await);
    let by_cookie = async |cookie: &str| app.get("/api/v1/keys").header("cookie", cookie).reply().await;
    list(&app, &api_key).await.is(200);
    by_cookie(&cookie).await.is(200);
    list(&app, cookie.split_once('=').unwrap().1).await.is(401);
    by_cookie(&format!("spillway_login={api_key}")).await.is(401);
}
