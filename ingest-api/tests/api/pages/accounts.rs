use spillway_domain::accounts::Role;

use super::{Browser, MARKUP, assert_has, assert_markup_is_text, between, encoded};
use crate::app::{SendExt, TestApp};

#[tokio::test(flavor = "multi_thread")]
async fn logging_in_leads_back_to_the_page_that_was_asked_for_and_never_off_the_site() {
    let app = TestApp::start().await;
    let api_key = app.user("ana", Role::Analyst).await;
    let mut browser = Browser::of(&app);
    let login = browser.get("/sql?query=SELECT+1").await.is(303).header("location").to_owned();
    assert_has(&browser.submit(&login, &[("key", "spw_wrong")]).await.is(401).text(), "role=\"alert\"");
    assert_eq!(browser.follow(browser.submit(&login, &[("key", &api_key)]).await), "/sql?query=SELECT+1");
    browser.page("/sql").await;

    for elsewhere in ["//example.org", "/\\example.org", "https://example.org", "/\t/example.org", "/a\nb"] {
        let login = format!("/login?next={}", encoded(elsewhere));
        assert_eq!(browser.follow(browser.submit(&login, &[("key", &api_key)]).await), "/");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_signs_up_changes_their_password_and_logs_in_with_it() {
    let app = TestApp::with(|settings| settings.auth.sign_up = true).await;
    let mut browser = Browser::of(&app);
    assert_has(
        &browser.submit("/signup", &[("name", "ana"), ("password", "short")]).await.is(400).text(),
        r#"value="ana""#,
    );
    browser.follow(browser.submit("/signup", &[("name", "ana"), ("password", "the first one")]).await);
    assert!(!browser.page("/account?password").await.contains("Your password is set"));
    let changed =
        browser.submit("/account/password", &[("current", "the first one"), ("password", "the second")]).await;
    let account = browser.follow(changed);
    assert_has(&browser.page(&account).await, "Your password is set");

    browser.submit("/logout", &[]).await.is(303);
    browser.get("/mine").await.is(303);
    browser.submit("/login", &[("name", "ana"), ("password", "the first one")]).await.is(401);
    browser.follow(browser.submit("/login", &[("name", "ana"), ("password", "the second")]).await);
    assert!(!browser.page(&account).await.contains("Your password is set"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_key_is_shown_once_and_works_until_it_is_revoked() {
    let app = TestApp::start().await;
    let browser = Browser::logged_in(&app, Role::User).await;
    let page = browser.submit("/account/keys", &[("label", MARKUP)]).await.is(200).text();
    assert_markup_is_text(&page);
    let api_key = between(&page, r#"id="key" readonly value=""#, "\"");
    assert!(!browser.page("/account").await.contains(api_key));
    let paste = app.paste_as(api_key, "", "x").await;
    assert_has(&browser.page("/mine").await, &paste.link());

    let id = between(page.split_once("&lt;script").unwrap().1, r#"name="id" value=""#, "\"");
    browser.submit("/account/revoke", &[("id", id)]).await.is(303);
    let other_node = app.sibling(spillway_ingest_api::NodeRole::All);
    other_node.get("/api/v1/pastes").bearer_auth(api_key).reply().await.is(401);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_with_no_password_cannot_revoke_their_last_key() {
    let app = TestApp::start().await;
    let api_key = app.user("ana", Role::User).await;
    let mut browser = Browser::of(&app);
    browser.follow(browser.submit("/login", &[("key", &api_key)]).await);
    let page = browser.page("/account").await;

    let refusal = browser.submit("/account/revoke", &[("id", between(&page, r#"name="id" value=""#, "\""))]).await;
    assert_has(&refusal.is(400).text(), "only way in");
    app.get("/api/v1/pastes").bearer_auth(api_key).reply().await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_the_key_that_one_logged_in_with_asks_first() {
    let app = TestApp::start().await;
    let (api_key, mut browser) = (app.user("ana", Role::User).await, Browser::of(&app));
    browser.follow(browser.submit("/login", &[("key", &api_key)]).await);
    for label in ["second", "third"] {
        browser.submit("/account/keys", &[("label", label)]).await.is(200);
    }
    let keys = browser.get("/api/v1/keys").await.json();
    let [own, other] = [0, 1].map(|place| keys["items"][place]["id"].as_str().unwrap());
    assert_eq!(browser.submit("/account/revoke", &[("id", other)]).await.is(303).header("location"), "/account");

    assert_has(&browser.submit("/account/revoke", &[("id", own)]).await.is(200).text(), "revoking it logs you out");
    assert_has(&browser.page("/account").await, own);
    let revoked = browser.submit("/account/revoke", &[("id", own), ("confirmed", "true")]).await;
    assert_eq!(browser.follow(revoked), "/login?next=%2Faccount");
    assert_eq!(browser.cookie, "spillway_login=");
    app.get("/api/v1/pastes").bearer_auth(api_key).reply().await.is(401);
}
