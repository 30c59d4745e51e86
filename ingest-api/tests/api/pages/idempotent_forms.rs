//! A form that is sent twice.

use futures::future::join_all;
use spillway_domain::accounts::{Role, find_user};
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::log::Topic;
use spillway_ingest_api::NodeRole;

use super::{Browser, assert_has, between};
use crate::app::{SendExt, TestApp};

async fn token(browser: &Browser<'_>, page: &str) -> String {
    between(&browser.page(page).await, r#"name="once" value=""#, "\"").to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_same_form_makes_one_paste_on_any_node_and_every_reply_lets_its_author_delete_it() {
    let app = TestApp::start().await;
    let sibling = app.sibling(NodeRole::All);
    let browsers = [Browser::of(&app), Browser::of(&sibling)];
    let once = token(&browsers[0], "/").await;
    let fields = [("once", &*once), ("text", "one")];
    let replies = join_all(browsers.iter().cycle().take(6).map(|browser| browser.submit("/new", &fields))).await;
    for reply in &replies {
        assert_eq!(
            ["location", "set-cookie"].map(|it| reply.header(it)),
            ["location", "set-cookie"].map(|it| replies[0].header(it))
        );
    }
    assert_eq!(app.records(Topic::Pastes).await.len(), 1);

    // After Back, the same form may hold another text.
    let other = browsers[0].submit("/new", &[("once", &once), ("text", "two")]).await.is(303);
    assert_ne!(other.header("location"), replies[0].header("location"));
    for _ in 0..2 {
        assert_has(&browsers[0].submit("/new", &[("once", &once), ("text", "")]).await.is(400).text(), "empty");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeat_shows_the_same_new_key_to_the_same_session_alone_and_no_store_holds_it() {
    let app = TestApp::start().await;
    let browser = Browser::logged_in(&app, Role::User).await;
    let once = token(&browser, "/account").await;
    let fields = [("once", &*once), ("label", "laptop")];
    let page = browser.submit("/account/keys", &fields).await.is(200).text();
    assert_eq!(browser.submit("/account/keys", &fields).await.is(200).text(), page);
    Browser::of(&app).submit("/account/keys", &fields).await.is(401);

    let user = find_user(&*app.stores.index, &"user".parse().unwrap()).await.unwrap().unwrap();
    assert_eq!(user.keys.len(), 2);
    let [(_, claim)] = &app.stores.index.all(Collection::Claims).await.unwrap()[..] else { panic!("not one claim") };
    let stored = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, between(claim, ":\"", "\"")).unwrap();
    assert!(page.contains("spw_") && !String::from_utf8_lossy(&stored).contains("spw_"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_password_that_is_sent_again_with_the_session_that_it_ended_leaves_the_user_logged_in() {
    let app = TestApp::start().await;
    let mut browser = Browser::logged_in(&app, Role::User).await;
    let once = token(&browser, "/account").await;
    let fields = [("once", &*once), ("password", "a long password")];
    browser.submit("/account/password", &fields).await.is(303);
    let second = browser.submit("/account/password", &fields).await;
    let next = browser.follow(second);
    assert_has(&browser.page(&next).await, "Your password is set");
}

#[tokio::test(flavor = "multi_thread")]
async fn without_scripts_the_click_burns_nothing_and_only_its_ticket_does() {
    let app = TestApp::start().await;
    let (browser, paste, other) =
        (Browser::of(&app), app.paste("burn=1", "the secret").await, app.paste("burn=1", "x").await);
    let click =
        async || browser.submit(&format!("{}/burn", paste.link()), &[("without_scripts", "true")]).await.is(200);
    click().await;
    let next = click().await.header("refresh").replace("0; url=", "");

    browser.get(&next.replace(&paste.key, &other.key)).await.is(303);
    browser.get(&next.replace("ticket=", "ticket=9")).await.is(303);
    app.get(&next).header("sec-purpose", "prefetch").reply().await.is(303);
    assert_has(&browser.page(&next).await, "the secret");
    browser.get(&next).await.is(404);
}
