//! A provider that is down, or answers what it should not.

use futures::future::join_all;
use openidconnect::PrivateSigningKey;
use serde_json::json;

use super::fake_provider::{DISCOVERY, HANGS_UP, STAYS_SILENT};
use super::{Browser, Site, ada, says};
use crate::app::eventually;

#[tokio::test(flavor = "multi_thread")]
async fn while_the_provider_is_down_only_new_logins_fail() {
    let site = Site::start().await;
    site.provider.state.lock().replies.insert(DISCOVERY, (HANGS_UP, String::new()));
    let paste = site.app.paste("", "text").await;
    site.app.read(&paste).await.is(200);
    Browser::default().send(site.app.get("/login")).await.is(200);
    assert!(site.provider.state.lock().paths_asked.is_empty());
    says(Browser::default().send(site.app.get("/login/oidc")).await, 503, "does not answer");

    site.provider.state.lock().replies.clear();
    let mut browser = site.log_in(&ada(json!({}))).await;
    site.provider.state.lock().replies.insert("/token", (HANGS_UP, String::new()));
    site.refuses(&ada(json!({})), 503, "does not answer").await;
    browser.send(site.app.get("/mine")).await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_so_many_logins_wait_for_a_silent_provider_and_only_so_long() {
    const MAX_WAITING: usize = 64;
    let site = Site::start().await;
    site.provider.state.lock().replies.insert(DISCOVERY, (STAYS_SILENT, String::new()));
    let begin = async || Browser::default().send(site.app.get("/login/oidc")).await;
    let one_more = async {
        eventually("all of them wait", async || site.provider.state.lock().paths_asked.len() == MAX_WAITING).await;
        says(begin().await, 503, "Too many logins");
    };
    for reply in tokio::join!(join_all((0..MAX_WAITING).map(|_| begin())), one_more).0 {
        says(reply, 503, "does not answer");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_discovery_document_must_name_our_issuer_and_protected_endpoints() {
    for (member, value) in [
        ("issuer", "https://id.example.org"),
        ("authorization_endpoint", "http://id.example.org/authorize"),
        ("authorization_endpoint", "javascript:alert(1)"),
        ("token_endpoint", "ftp://127.0.0.1/token"),
        ("jwks_uri", "no URL"),
    ] {
        let site = Site::start().await;
        site.provider.state.lock().metadata[member] = value.into();
        says(Browser::default().send(site.app.get("/login/oidc")).await, 503, "no usable answer");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redirect_a_huge_reply_or_junk_from_the_provider_fails_the_login() {
    let site = Site::start().await;
    let keys = json!({"keys": [site.provider.state.lock().published_key.as_verification_key()]});
    for (path, status, body) in [
        ("/token", 307, String::new()),
        ("/token", 200, "<html>".into()),
        ("/token", 200, json!({"access_token": "opaque"}).to_string()),
        ("/token", 401, json!({"error": "invalid_client"}).to_string()),
        ("/keys", 302, String::new()),
        ("/keys", 200, format!("{keys}{}", " ".repeat(256 << 10))),
    ] {
        site.provider.state.lock().replies = [(path, (status, body))].into();
        site.refuses(&ada(json!({})), 503, "no usable answer").await;
    }
    assert!(!site.provider.state.lock().paths_asked.contains(&"/moved".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn userinfo_gives_what_the_id_token_lacks_and_its_failure_takes_no_role_away() {
    let site = Site::start().await;
    let answer = |status, claims: serde_json::Value| {
        site.provider.state.lock().replies.insert("/userinfo", (status, claims.to_string()));
    };
    site.provider.state.lock().metadata["userinfo_endpoint"] = format!("{}/userinfo", site.provider.issuer).into();
    answer(200, ada(json!({"groups": ["ops"]})));
    let mut browser = site.log_in(&json!({"sub": "1"})).await;

    answer(500, json!({}));
    site.refuses(&json!({"sub": "1"}), 503, "no usable answer").await;
    answer(200, ada(json!({"sub": "2"})));
    site.refuses(&json!({"sub": "1"}), 403, "names someone else").await;
    let account = browser.send(site.app.get("/api/v1/account")).await.is(200).json();
    assert_eq!([&account["name"], &account["role"]], ["ada", "admin"]);

    answer(200, ada(json!({"groups": ["ops"]})));
    assert_eq!(site.account(&json!({"sub": "1", "groups": "staff"})).await["role"], "user", "the ID token wins");
}
