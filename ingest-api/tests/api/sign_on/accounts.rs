//! The accounts that single sign-on makes: whose they are, their roles, their keys and their end.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use spillway_domain::UserName;
use spillway_domain::accounts::{self, Identity, Role, TableAccess};
use spillway_domain::stores::index::Collection;
use spillway_domain::time::{Lifetime, Period};

use super::{Browser, Site, ada, says};
use crate::app::{SendExt, TestApp, eventually};

fn name(text: &str) -> UserName {
    text.parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_account_follows_the_issuer_and_the_subject_and_never_a_name_or_an_address() {
    let site = Site::start().await;
    for local in ["ADA", "ada@example.org"] {
        site.app.user(local, Role::Admin).await;
    }
    let first = site.account(&ada(json!({}))).await;
    assert_eq!([&first["name"], &first["role"]], ["ada-2", "user"]);
    let same_address = ada(json!({"sub": "2", "preferred_username": "ada@example.org", "email_verified": true}));
    assert_eq!(site.account(&same_address).await["name"], "ada-3");
    assert_eq!(site.account(&ada(json!({"preferred_username": "bo", "email": "bo@example.org"}))).await, first);

    let (index, install) = (&*site.app.stores.index, &site.app.stores.install);
    let elsewhere = Identity::new(install, "https://id.example.org", "1");
    assert_eq!(elsewhere.log_in(index, "ada", Role::User, Lifetime(None)).await.unwrap().name, name("ada-4"));
}

#[tokio::test(flavor = "multi_thread")]
async fn first_logins_at_once_make_one_account_for_each_person() {
    let site = Site::start().await;
    let claims = Vec::from_iter((0..36).map(|login| ada(json!({"sub": (login % 12).to_string()}))));
    let accounts = join_all(claims.iter().map(|claims| site.account(claims))).await;
    assert_eq!(accounts[..24], accounts[12..]);
    assert_eq!(BTreeSet::from_iter(accounts.iter().map(|account| account["id"].as_str())).len(), 12);
    assert_eq!(site.names().await.len(), 12);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_first_login_that_stopped_halfway_never_leads_to_whoever_took_the_name_since() {
    let site = Site::start().await;
    site.log_in(&ada(json!({}))).await;
    // That leaves the identity without its user.
    site.app.stores.index.erase_user(&name("ada")).await.unwrap();
    let api_key = site.app.user("ada", Role::Admin).await;
    site.refuses(&ada(json!({"groups": []})), 403, "no access").await;
    assert_eq!(site.account(&ada(json!({}))).await["name"], "ada-2");
    assert_eq!(site.app.get("/api/v1/account").bearer_auth(api_key).reply().await.is(200).json()["role"], "admin");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_login_sets_the_role_for_keys_too_and_an_analyst_keeps_their_tables() {
    let site = Site::start().await;
    let index = &*site.app.stores.index;
    let api_key = site.log_in(&ada(json!({"groups": ["staff", "data"]}))).await.new_key(&site.app).await;
    let only = TableAccess::Only(["events".to_owned()].into());
    accounts::set_tables(index, &name("ada"), only.clone()).await.unwrap();

    for (group, role, tables) in
        [("ops", Role::Admin, TableAccess::All), ("staff", Role::User, TableAccess::All), ("data", Role::Analyst, only)]
    {
        site.log_in(&ada(json!({"groups": [group]}))).await;
        let user = accounts::authenticate(index, &api_key).await.unwrap().unwrap();
        assert_eq!((user.role, user.readable_tables()), (role, tables));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn someone_with_no_role_gets_no_account_unless_there_is_a_default_role() {
    let site = Site::start().await;
    site.refuses(&ada(json!({"groups": ["admin"]})), 403, "no role in the claim <code>groups").await;
    site.refuses(&ada(json!({"groups": null})), 403, "no claim <code>groups").await;
    assert!(site.names().await.is_empty());

    let site = Site::with(|settings| settings.oidc.default_role = Some(Role::User)).await;
    assert_eq!(site.account(&ada(json!({"groups": null}))).await["role"], "user");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_that_finds_the_role_gone_ends_the_sessions_and_stops_the_keys() {
    let site = Site::start().await;
    let mut browser = site.log_in(&ada(json!({}))).await;
    let api_key = browser.new_key(&site.app).await;
    site.refuses(&ada(json!({"groups": []})), 403, "no access").await;
    site.app.get("/api/v1/account").bearer_auth(&api_key).reply().await.refuses(401, "single sign-on");
    eventually("the session ends", async || browser.send(site.app.get("/api/v1/account")).await.status == 401).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_stop_after_their_lifetime_and_work_again_after_a_login() {
    let lifetime = Lifetime(Some(Period(Duration::from_secs(3))));
    let site = Site::with(|settings| settings.oidc.key_lifetime = lifetime).await;
    let mut browser = site.log_in(&ada(json!({}))).await;
    let api_key = browser.new_key(&site.app).await;
    assert!(browser.send(site.app.get("/account")).await.is(200).text().contains("your keys stop working"));
    let status = async || site.app.get("/api/v1/pastes").bearer_auth(&api_key).reply().await.status;
    eventually("the key stops", async || status().await == 401).await;
    eventually("a login brings it back", async || {
        site.log_in(&ada(json!({}))).await;
        status().await == 200
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_a_password_nor_a_key_logs_a_browser_in_around_the_provider() {
    let site = Site::start().await;
    let (app, mut browser): (&TestApp, _) = (&site.app, site.log_in(&ada(json!({}))).await);
    let api_key = browser.new_key(app).await;
    app.paste_as(&api_key, "visibility=private", "text").await;

    let change = app.request(reqwest::Method::PUT, "/api/v1/account/password").json(&json!({"new": "correct horse"}));
    browser.send(change).await.refuses(403, "only by single sign-on");
    let hash = "correct horse".parse::<accounts::Password>().unwrap().hash();
    assert!(accounts::set_password(&*app.stores.index, &name("ada"), hash).await.is_err());
    says(Browser::default().send(app.post("/login").form(&[("key", &api_key)])).await, 403, "only by single sign-on");
    assert!(!browser.send(app.get("/account")).await.is(200).text().contains("assword"));

    let keys = browser.send(app.get("/api/v1/keys")).await.json();
    browser.send(app.post("/account/revoke").form(&[("id", &keys["items"][0]["id"])])).await.is(303);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_disabled_user_stays_out_and_an_erased_one_leaves_nothing_behind() {
    let (site, claims) = (Site::start().await, ada(json!({"sub": "the-subject"})));
    let (index, first) = (&*site.app.stores.index, site.account(&claims).await);
    for collection in [Collection::Identities, Collection::Users] {
        let stored = format!("{:?}", index.all(collection).await.unwrap());
        assert!(stored.contains("ada") && !stored.contains("the-subject") && !stored.contains("example.org"));
    }
    accounts::set_disabled(index, &name("ada"), true).await.unwrap();
    site.refuses(&claims, 403, "disabled").await;
    assert_eq!(site.names().await, ["ada"]);

    accounts::erase_user(index, &name("ada")).await.unwrap();
    assert_eq!(index.all(Collection::Identities).await.unwrap(), []);
    assert_ne!(site.account(&claims).await["id"], first["id"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_identity_of_a_newer_format_is_refused() {
    let site = Site::start().await;
    site.log_in(&ada(json!({}))).await;
    let index = &*site.app.stores.index;
    let (hash, old) = index.all(Collection::Identities).await.unwrap().remove(0);
    let newer = old.replace("\"format\":1", "\"format\":2");
    assert!(index.swap(Collection::Identities, &hash, Some(&old), &newer, None).await.unwrap());
    site.refuses(&ada(json!({})), 503, "store refuses").await;
}
