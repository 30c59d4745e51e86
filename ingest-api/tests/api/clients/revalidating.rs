//! What the caches of clients and proxies are told.

use reqwest::Method;
use spillway_domain::accounts::Role;
use spillway_domain::stores::log::Topic;
use spillway_domain::time::Period;
use spillway_ingest_api::NodeRole;

use crate::app::{SendExt, TestApp};

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_has_the_text_gets_304_from_any_node_with_no_fetch_and_no_read() {
    let mut app = TestApp::start().await;
    let (paste, other) = (app.paste("", "kept").await, app.paste("", "other").await);
    let first = app.read(&paste).await.is(200);
    let tag = first.header("etag");
    assert_eq!(first.header("cache-control"), "private, no-cache");

    let mut sibling = app.sibling(NodeRole::Read);
    for held in [tag.to_owned(), format!("W/{tag}"), format!("\"old\" , {tag}"), "*".into()] {
        for path in [paste.raw(), paste.link()] {
            let again = sibling.get(&path).header("if-none-match", &held).reply().await.is(304);
            assert_eq!((again.header("etag"), again.header("cache-control")), (tag, "private, no-cache"));
        }
    }
    assert_eq!(sibling.faults.calls("log.fetch"), 0);
    assert_eq!(app.get(&other.raw()).header("if-none-match", tag).reply().await.is(200).text(), "other");
    tokio::join!(app.stop(), sibling.stop());
    assert_eq!(app.rows(Topic::Events).await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tag_does_not_open_a_private_paste_or_keep_a_deleted_one() {
    let app = TestApp::start().await;
    let ada = app.user("ada", Role::User).await;
    let paste = app.paste_as(&ada, "visibility=private", "mine").await;
    let first = app.get(&paste.raw()).bearer_auth(&ada).reply().await.is(200);
    assert_eq!(first.header("cache-control"), "no-store");
    let again = || app.get(&paste.raw()).header("if-none-match", first.header("etag"));
    again().reply().await.is(404);
    again().bearer_auth(&ada).reply().await.is(304);
    app.delete(&paste).bearer_auth(&ada).reply().await.is(204);
    again().bearer_auth(&ada).reply().await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burn_paste_has_no_tag_and_is_not_to_be_stored() {
    let app = TestApp::start().await;
    let paste = app.paste("burn=1", "once").await;
    for method in [Method::HEAD, Method::GET] {
        let reply = app.request(method, &paste.raw()).header("if-none-match", "*").reply().await.is(200);
        assert_eq!((reply.has("etag"), reply.header("cache-control")), (false, "no-store"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_may_keep_only_a_public_paste_only_when_allowed_and_never_past_its_expiry() {
    let (usual, app) =
        (TestApp::start().await, TestApp::with(|it| it.api.proxy_cache = Some(Period::seconds(60))).await);
    let rule = async |app: &TestApp, options| {
        app.read(&app.paste(options, "text").await).await.is(200).header("cache-control").to_owned()
    };
    assert_eq!(rule(&usual, "visibility=public").await, "private, no-cache");
    assert_eq!(rule(&app, "visibility=public").await, "public, s-maxage=60, must-revalidate");
    assert_eq!(rule(&app, "visibility=unlisted").await, "private, no-cache");
    assert_eq!(rule(&app, "visibility=public&burn=1").await, "no-store");
    let brief = rule(&app, "visibility=public&expires=50s").await;
    let seconds: u64 = brief.split(['=', ',']).nth(2).unwrap().parse().unwrap();
    assert!((1..49).contains(&seconds), "{brief}");
}
