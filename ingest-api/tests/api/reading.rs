use std::time::Duration;

use bytesize::ByteSize;
use futures::future::join_all;
use futures::{StreamExt, stream};
use reqwest::Method;
use spillway_domain::accounts::Role;
use spillway_domain::lifecycle::{Unstored, store_pack};
use spillway_domain::stores::log::{Offsets, Topic};
use spillway_domain::time::Period;
use spillway_ingest_api::NodeRole;

use crate::app::{DEADLINE, SendExt, TestApp, TestPaste, counter, eventually};
use crate::faults::Fault;

/// Each miss asks the blobs first. Calls of `log.fetch` would also count the node's samples of its backlog.
fn cache_misses(app: &TestApp) -> usize {
    app.faults.calls("blobs.read")
}

/// Does the work of the paste writer and the sweeper.
async fn move_to_blobs(app: &TestApp, paste: &TestPaste, text: &'static str) {
    let row = app.row(paste).await;
    let position = row.position;
    store_pack(&app.stores, &[Unstored { row, body: text.into() }], 1).await.unwrap();
    app.stores.log.trim(Topic::Pastes, &Offsets::from([(position.partition, position.offset + 1)])).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_reads_back_at_once_on_another_node_and_after_its_own_has_stopped() {
    let mut app = TestApp::start().await;
    let paste = app.paste("", "hello").await;
    assert_eq!(app.sibling(NodeRole::Read).read(&paste).await.is(200).text(), "hello");
    app.stop().await;
    move_to_blobs(&app, &paste, "hello").await;
    assert_eq!(app.sibling(NodeRole::All).read(&paste).await.is(200).text(), "hello");
}

#[tokio::test(flavor = "multi_thread")]
async fn head_gives_the_length_and_no_text() {
    let app = TestApp::start().await;
    let paste = app.paste("", "hello").await;
    let head = app.request(Method::HEAD, &paste.raw()).reply().await.is(200);
    assert_eq!((head.header("content-length"), head.body.len()), ("5", 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_private_paste_is_its_owners_alone_even_when_cached() {
    let app = TestApp::start().await;
    let (ada, admin) = (app.user("ada", Role::User).await, app.user("root", Role::Admin).await);
    let paste = app.paste_as(&ada, "visibility=private", "mine").await;
    let unknown = TestPaste { key: "AAAAAAA".into(), token: String::new() };
    for route in [TestPaste::raw, TestPaste::link, TestPaste::api] {
        app.get(&route(&paste)).bearer_auth(&ada).reply().await.is(200);
        let not_found = app.get(&route(&unknown)).reply().await.refuses(404, "no such paste").body;
        assert_eq!(app.get(&route(&paste)).reply().await.is(404).body, not_found);
        assert_eq!(app.get(&route(&paste)).bearer_auth(&admin).reply().await.is(404).body, not_found);
    }
    app.get("/raw/no-key").reply().await.refuses(404, "no such paste");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_miss_is_never_cached() {
    let app = TestApp::start().await;
    for _ in 0..3 {
        app.get("/raw/AAAAAAA").reply().await.is(404);
    }
    assert_eq!(app.faults.calls("index.find"), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_readers_of_a_cold_paste_make_one_fetch() {
    /// Both ends of each are files of this process, which may be allowed only 1,024.
    const CONNECTIONS: usize = 200;
    // On a slow machine the node would otherwise close a pooled connection just as a reader takes it.
    let app = TestApp::with(|settings| settings.api.idle_timeout = Period(DEADLINE)).await;
    let paste = app.paste("", "viral").await;
    move_to_blobs(&app, &paste, "viral").await;
    let misses = || counter(r#"spillway_cache_requests_total{cache="process",outcome="miss"}"#);
    let all_waiting = misses() + CONNECTIONS as u64;

    app.faults.set("blobs.read", Fault::AnswerHeld);
    let crowd = stream::iter(0..1000).map(|_| app.read(&paste)).buffer_unordered(CONNECTIONS).collect::<Vec<_>>();
    let (replies, ()) = tokio::join!(crowd, async {
        eventually("the crowd waits for the fetch", async || misses() >= all_waiting).await;
        app.faults.clear_all();
    });
    assert!(replies.into_iter().all(|reply| reply.is(200).text() == "viral"));
    assert_eq!(app.faults.calls("blobs.read"), 1);
    assert!(app.faults.calls("index.find") < 500);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_extension_after_the_key_names_the_same_paste() {
    let app = TestApp::start().await;
    let paste = app.paste("", "fn main() {}").await;
    for path in ["/KEY.rs", "/raw/KEY.rs", "/share/KEY", "/share/KEY.tar.gz", "/KEY."] {
        assert_eq!(app.get(&path.replace("KEY", &paste.key)).reply().await.is(200).text(), "fn main() {}");
    }
    for path in ["/KEYx.rs", "/raw/.KEY", "/raw/KEY/more", "/rawKEY", "/raw/", "/raw"] {
        app.get(&path.replace("KEY", &paste.key)).reply().await.is(404);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_in_the_log_is_served_while_the_blobs_are_down_or_hang() {
    let app = TestApp::start().await;
    for fault in [Fault::Down, Fault::AnswerHeld] {
        app.faults.set("blobs.read", fault);
        let paste = app.paste("", "still here").await;
        assert_eq!(app.read(&paste).await.is(200).text(), "still here");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_that_moves_from_the_log_to_the_blobs_during_a_read_is_found() {
    let app = TestApp::start().await;
    let paste = app.paste("", "moving").await;
    app.faults.set("blobs.read", Fault::AnswerHeld);
    app.faults.set("log.fetch", Fault::Down);
    let (reply, ()) = tokio::join!(app.read(&paste), async {
        app.faults.wait_for_calls("blobs.read", 1).await;
        app.faults.wait_for_calls("log.fetch", 1).await;
        move_to_blobs(&app, &paste, "moving").await;
        app.faults.clear_all();
    });
    assert_eq!(reply.is(200).text(), "moving");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_is_down_gets_503_and_never_404() {
    let app = TestApp::start().await;
    let paste = app.paste("", "stored").await;
    move_to_blobs(&app, &paste, "stored").await;
    for call in ["index.find", "blobs.read"] {
        app.faults.set(call, Fault::Down);
        app.read(&paste).await.refuses(503, "unavailable");
        app.faults.clear_all();
    }
    app.read(&paste).await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn bytes_that_are_not_the_pastes_are_never_served() {
    let app = TestApp::start().await;
    let paste = app.paste("", "right").await;
    let mut twin = app.row(&paste).await;
    store_pack(&app.stores, &[Unstored { row: twin.clone(), body: "wrong".into() }], 1).await.unwrap();
    assert_eq!(app.read(&paste).await.is(200).text(), "right");

    // A row that points at another paste's record, as after the topic was made anew.
    (twin.paste.key, twin.paste.link) = ("AAAAAAA".parse().unwrap(), "AAAAAAA".parse().unwrap());
    app.stores.index.insert(&twin).await.unwrap();
    app.get("/raw/AAAAAAA").reply().await.is(500);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_that_the_log_denies_is_called_lost_only_once_it_is_no_longer_new() {
    let app = TestApp::start().await;
    let mut twin = app.row(&app.paste("", "text").await).await;
    twin.position.offset += 1000;
    for (key, age, status) in [("AAAAAAA", Duration::ZERO, 503), ("AAAAAAB", Duration::from_secs(600), 500)] {
        (twin.paste.key, twin.paste.link) = (key.parse().unwrap(), key.parse().unwrap());
        twin.paste.created_at -= age;
        app.stores.index.insert(&twin).await.unwrap();
        app.get(&format!("/raw/{key}")).reply().await.is(status);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cache_keeps_what_fits_and_no_more_than_its_bytes() {
    let app = TestApp::with(|settings| settings.api.cache_bytes = ByteSize::kib(15)).await;
    let pastes = [app.paste("", vec![b'a'; 10_000]).await, app.paste("", vec![b'b'; 10_000]).await];
    // The cache evicts in batches, and this many reads make sure of one.
    for _ in 0..100 {
        app.read(&pastes[0]).await.is(200);
    }
    assert_eq!(cache_misses(&app), 2, "one paste fits, and is cached from its second read");
    eventually("one of two pastes was evicted", async || {
        join_all(pastes.iter().map(|paste| app.read(paste))).await;
        cache_misses(&app) > 4
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_cache_entry_outlives_erase_within_however_hot() {
    let app = TestApp::with(|settings| settings.pastes.erase_within = Period::seconds(1)).await;
    let paste = app.paste("", "hot").await;
    eventually("the paste was fetched anew", async || {
        app.read(&paste).await.is(200);
        cache_misses(&app) > 2
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cache_evicts_what_was_read_longest_ago() {
    let app = TestApp::with(|settings| settings.api.cache_bytes = ByteSize::kib(35)).await;
    let (hot, cold) = (app.paste("", vec![b'h'; 10_000]).await, app.paste("", vec![b'c'; 10_000]).await);
    let read_twice = async |paste: &TestPaste| [app.read(paste).await.is(200), app.read(paste).await.is(200)];
    read_twice(&cold).await;
    // The cache evicts in batches, and this many reads of others make sure of one.
    for _ in 0..3 {
        read_twice(&app.paste("", vec![b'n'; 10_000]).await).await;
        for _ in 0..100 {
            app.read(&hot).await.is(200);
        }
    }
    app.faults.set("log.fetch", Fault::Down);
    app.read(&hot).await.is(200);
    app.read(&cold).await.is(503);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cold_read_is_one_lookup_and_one_read_of_the_blobs() {
    let app = TestApp::start().await;
    let paste = app.paste("", "cold").await;
    move_to_blobs(&app, &paste, "cold").await;
    app.read(&paste).await.is(200);
    assert_eq!(["blobs.read", "blobs.packs"].map(|call| app.faults.calls(call)), [1, 0]);
    // A slow machine may look again, since a lookup is believed for only a second.
    assert!(app.faults.calls("index.find") <= 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_whose_row_names_the_wrong_place_is_found_in_its_pack() {
    let app = TestApp::start().await;
    let paste = app.paste("", "moved").await;
    move_to_blobs(&app, &paste, "moved").await;
    let mut row = app.row(&paste).await;
    row.place.as_mut().unwrap().offset -= 1;
    app.stores.index.record_places(&[row]).await.unwrap();
    assert_eq!(app.read(&paste).await.is(200).text(), "moved");
}
