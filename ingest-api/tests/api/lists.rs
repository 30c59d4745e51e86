use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;
use spillway_domain::accounts::Role;
use spillway_domain::stores::log::Topic;

use crate::app::{SendExt, TestApp};

fn keys(page: &Value) -> Vec<String> {
    page["items"].as_array().unwrap().iter().map(|item| item["key"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_public_list_pages_through_live_public_pastes_and_each_makes_an_impression() {
    let mut app = TestApp::start().await;
    let mut newest_first = Vec::new();
    for _ in 0..4 {
        let deleted = app.paste("visibility=public", "x").await;
        app.delete(&deleted).header("x-token", &deleted.token).reply().await.is(204);
        newest_first.insert(0, app.paste("visibility=public", "x").await.key);
        for unlisted in ["", "visibility=public&burn=1", "visibility=public&expires=1us"] {
            app.paste(unlisted, "x").await;
        }
    }
    let first = app.get("/api/v1/public?limit=2").reply().await.is(200).json();
    let next = format!("/api/v1/public?limit=2&cursor={}", first["next"].as_str().unwrap());
    let last = app.get(&next).reply().await.is(200).json();
    assert_eq!([keys(&first), keys(&last)].concat(), newest_first);
    assert_eq!(last["next"], Value::Null);

    app.stop().await;
    let events = app.rows(Topic::Events).await;
    let impressions = events.iter().filter(|event| event["kind"] == "impression").map(|event| &event["paste_id"]);
    let shown = [&first, &last].into_iter().flat_map(|page| page["items"].as_array().unwrap());
    assert!(impressions.eq(shown.map(|item| &item["paste_id"])));
}

#[tokio::test(flavor = "multi_thread")]
async fn ones_own_list_shows_all_of_ones_pastes_and_burns_and_counts_nothing() {
    let mut app = TestApp::start().await;
    let (ada, bob) = (app.user("ada", Role::User).await, app.user("bob", Role::User).await);
    let mut newest_first = Vec::new();
    for options in ["visibility=private", "visibility=public", "burn=1"] {
        newest_first.insert(0, app.paste_as(&ada, options, "x").await.key);
        app.paste_as(&bob, options, "x").await;
    }
    for _ in 0..2 {
        assert_eq!(keys(&app.get("/api/v1/pastes").bearer_auth(&ada).reply().await.is(200).json()), newest_first);
    }
    app.get("/api/v1/pastes").reply().await.refuses(401, "API key");

    let page = app.get("/api/v1/pastes?limit=1").bearer_auth(&ada).reply().await.json();
    let foreign = format!("/api/v1/public?cursor={}", page["next"].as_str().unwrap());
    app.get(&foreign).reply().await.refuses(400, "`cursor`");
    app.stop().await;
    assert_eq!(app.records(Topic::Events).await.len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_run_of_pastes_that_are_gone_costs_bounded_work_and_is_not_revealed() {
    let app = TestApp::start().await;
    let alive = app.paste("visibility=public", "x").await;
    let expired = app.paste("visibility=public&expires=1us", "x").await;
    let row = app.row(&expired).await;
    let copies = (0..1000).map(async |n| {
        let mut row = row.clone();
        row.paste.key = format!("gone{n:03}").parse().unwrap();
        app.stores.index.insert(&row).await.unwrap();
    });
    futures::future::join_all(copies).await;

    let first = app.get("/api/v1/public").reply().await.is(200).json();
    assert_eq!((keys(&first).len(), app.faults.calls("index.find")), (0, 804));
    let cursor = first["next"].as_str().unwrap();
    assert!(!String::from_utf8_lossy(&BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap()).contains("gone"));
    assert_eq!(keys(&app.get(&format!("/api/v1/public?cursor={cursor}")).reply().await.json()), [alive.key]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_option_of_a_list_is_named() {
    let app = TestApp::start().await;
    for (query, cause) in [
        ("limit=0", "`limit`"),
        ("limit=201", "`limit`"),
        ("limit=1&limit=2", "twice"),
        ("cursor=AAAAAAAAAAAAAAAAAAAAAA", "`cursor`"),
        ("cursor=!", "`cursor`"),
        ("page=2", "`page`"),
    ] {
        app.get(&format!("/api/v1/public?{query}")).reply().await.refuses(400, cause);
    }
}
