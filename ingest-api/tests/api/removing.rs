use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use spillway_domain::accounts::Role;
use spillway_domain::time;
use spillway_ingest_api::NodeRole;

use crate::app::{SendExt, TestApp, TestPaste, eventually};
use crate::faults::Fault;

/// The time that the promise gives other nodes to learn of a delete.
const PROMISED: Duration = Duration::from_secs(2);

async fn delete(app: &TestApp, paste: &TestPaste) {
    app.delete(paste).header("x-token", &paste.token).reply().await.is(204);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_owner_an_admin_or_the_token_deletes_a_paste_once() {
    let app = TestApp::start().await;
    let (ada, admin) = (app.user("ada", Role::User).await, app.user("root", Role::Admin).await);
    for api_key in [Some(&ada), Some(&admin), None] {
        let paste = app.paste_as(&ada, "visibility=private", "x").await;
        let delete = || match api_key {
            Some(api_key) => app.delete(&paste).bearer_auth(api_key),
            None => app.delete(&paste).header("x-token", &paste.token),
        };
        app.get(&paste.raw()).bearer_auth(&ada).reply().await.is(200);
        delete().reply().await.is(204);
        app.get(&paste.raw()).bearer_auth(&ada).reply().await.is(404);
        delete().reply().await.refuses(404, "no such paste");
    }
    assert_eq!(app.stores.index.due_erasures(time::now(), None, 10).await.unwrap().len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_else_deletes_a_paste_or_learns_of_a_private_one() {
    let app = TestApp::start().await;
    let (ada, eve) = (app.user("ada", Role::User).await, app.user("eve", Role::Analyst).await);
    let (paste, private) = (app.paste("", "x").await, app.paste_as(&ada, "visibility=private", "x").await);
    app.delete(&paste).reply().await.refuses(401, "X-Token");
    app.delete(&paste).header("x-token", &private.token).reply().await.refuses(403, "X-Token");
    app.delete(&paste).bearer_auth(&eve).reply().await.refuses(403, "not yours");
    app.delete(&private).bearer_auth(&eve).reply().await.refuses(404, "no such paste");
    assert_eq!(app.faults.calls("index.remove"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_node_refuses_a_deleted_paste_within_two_seconds() {
    let app = TestApp::start().await;
    let (other, paste) = (app.sibling(NodeRole::Read), app.paste("", "x").await);
    other.read(&paste).await.is(200);
    delete(&app, &paste).await;
    tokio::time::sleep(PROMISED).await;
    other.read(&paste).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_deleted_elsewhere_during_a_slow_fetch_is_not_served() {
    let app = TestApp::start().await;
    let (other, paste) = (app.sibling(NodeRole::Read), app.paste("", "x").await);
    other.faults.set("log.fetch", Fault::AnswerHeld);
    let (reply, ()) = tokio::join!(other.read(&paste), async {
        other.faults.wait_for_calls("log.fetch", 1).await;
        delete(&app, &paste).await;
        tokio::time::sleep(PROMISED).await;
        other.faults.clear_all();
    });
    reply.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_answer_from_the_index_does_not_bring_a_deleted_paste_back() {
    let app = TestApp::start().await;
    let paste = app.paste("", "x").await;
    app.faults.set("index.find", Fault::AnswerHeld);
    let (reply, ()) = tokio::join!(app.read(&paste), async {
        app.faults.wait_for_calls("index.find", 1).await;
        app.faults.clear("index.find");
        // Until then the delete would share the lookup that is held.
        tokio::time::sleep(PROMISED).await;
        delete(&app, &paste).await;
        app.faults.clear_all();
    });
    reply.is(404);
    app.read(&paste).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delete_whose_answer_was_lost_gets_503_and_holds_at_once() {
    let app = TestApp::start().await;
    let paste = app.paste("", "x").await;
    app.read(&paste).await.is(200);
    app.faults.set("index.remove", Fault::AnswerLost);
    app.delete(&paste).header("x-token", &paste.token).reply().await.is(503);
    app.read(&paste).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_paste_is_never_served_even_from_the_cache() {
    let app = TestApp::start().await;
    let paste = app.paste("expires=1500ms", "x").await;
    let expired_by = time::now() + Duration::from_millis(1500);
    eventually("the paste expired", async || {
        let (asked, status) = (time::now(), app.read(&paste).await.status);
        assert!(status == 404 || asked < expired_by);
        status == 404
    })
    .await;
    app.get(&paste.api()).reply().await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_preview_or_head_burns_nothing_and_a_read_does() {
    let app = TestApp::start().await;
    for route in [TestPaste::raw, TestPaste::api] {
        let paste = app.paste("burn=true", "once").await;
        app.get(&paste.link()).reply().await.refuses(409, &paste.raw());
        app.request(Method::HEAD, &route(&paste)).reply().await.is(200);
        assert!(app.get(&route(&paste)).reply().await.is(200).text().contains("once"));
        app.read(&paste).await.is(404);
        app.get(&paste.link()).reply().await.is(404);
    }
    assert_eq!(app.faults.calls("log.fetch"), 4, "a burn paste is never cached");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_that_fails_burns_nothing() {
    let app = TestApp::start().await;
    let paste = app.paste("burn=1", "once").await;
    for call in ["log.fetch", "index.remove"] {
        app.faults.set(call, Fault::Down);
        app.read(&paste).await.is(503);
        app.faults.clear_all();
    }
    assert_eq!(app.read(&paste).await.is(200).text(), "once");
}

#[tokio::test(flavor = "multi_thread")]
async fn of_32_clients_racing_across_two_nodes_exactly_one_gets_a_burn_paste() {
    let app = TestApp::start().await;
    let nodes = [&app, &app.sibling(NodeRole::Read)];
    for _ in 0..10 {
        let paste = app.paste("burn=1", "once").await;
        let replies = join_all((0..32).map(|client| nodes[client % 2].read(&paste))).await;
        let count = |status| replies.iter().filter(|reply| reply.status == status).count();
        assert_eq!((count(200), count(404)), (1, 31));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expiry_is_queued_for_erasure_with_no_worker_running() {
    let app = TestApp::start().await;
    app.paste("", "kept").await;
    app.paste("expires=1h", "brief").await;

    let tomorrow = spillway_domain::time::now() + std::time::Duration::from_hours(24);
    assert_eq!(app.stores.index.due_erasures(tomorrow, None, 10).await.unwrap().len(), 1);
}
