//! Edits, and the revisions that they make.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use spillway_domain::accounts::{Role, set_disabled};
use spillway_domain::paste::{LinkKey, MAX_REVISIONS, Paste, TokenRights};
use spillway_domain::stores::log::Topic;
use spillway_ingest_api::NodeRole;

use crate::app::{MIB, Reply, SendExt, TestApp, TestPaste, form_of, png};
use crate::faults::Fault;

impl TestApp {
    async fn revision(&self, paste: &TestPaste, number: u64) -> Reply {
        self.get(&format!("{}?revision={number}", paste.raw())).reply().await
    }

    async fn delete_revision(&self, paste: &TestPaste, number: &str) -> Reply {
        let request = self.request(Method::DELETE, &format!("{}?revision={number}", paste.api()));
        request.header("x-token", &paste.token).reply().await
    }

    async fn numbers(&self, paste: &TestPaste) -> Value {
        let listed = self.get(&format!("{}/revisions", paste.api())).reply().await.is(200).json();
        listed["revisions"].as_array().unwrap().iter().map(|it| it["revision"].clone()).collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_reads_back_at_once_by_its_number_and_as_the_newest_within_two_seconds() {
    let app = TestApp::start().await;
    let (other, paste) = (app.sibling(NodeRole::Read), app.paste("title=notes&syntax=rust&expires=1h", "one").await);
    let before = other.describe(&paste).await;
    let made = app.edit(&paste, "two!").await;
    assert_eq!(json!([made["revision"], made["size"], made["title"], made["syntax"]]), json!([2, 4, "notes", "rust"]));
    assert!(["key", "paste_id", "expires_at", "visibility"].iter().all(|name| made[name] == before[name]), "{made}");
    assert_eq!(app.read(&paste).await.text(), "two!");
    assert_eq!([other.revision(&paste, 2).await.text(), other.revision(&paste, 1).await.text()], ["two!", "one"]);

    app.edit(&paste, "three").await;
    // The promise itself is a time, so this wait is by the clock.
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!((other.read(&paste).await.text(), other.numbers(&paste).await), ("three".into(), json!([3, 2, 1])));
    other.revision(&paste, 4).await.refuses(404, "no revision 4");
    other.revision(&paste, 0).await.refuses(400, "from 1");
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_show_the_newest_revision_once_and_every_read_counts_for_the_paste() {
    let mut app = TestApp::start().await;
    let ada = app.user("ada", Role::User).await;
    let paste = app.paste_as(&ada, "visibility=public&title=old", "one").await;
    app.put(&paste).json(&json!({"text": "two", "title": "new"})).reply().await.is(200);
    for list in ["/api/v1/public", "/api/v1/pastes"] {
        let items = &app.get(list).bearer_auth(&ada).reply().await.json()["items"];
        assert_eq!(json!([items[0]["title"], items[0]["revision"], items[1]]), json!(["new", 2, null]));
    }
    // The edit's own keys open nothing.
    let (edit, _) = Paste::decode(&app.records(Topic::Pastes).await[1]).unwrap();
    for key in [edit.link.to_string(), edit.key.to_string()] {
        app.get(&format!("/raw/{key}")).reply().await.is(404);
    }
    let admin = app.user("root", Role::Admin).await;
    app.get(&format!("/api/v1/admin/pastes/{}", edit.id)).bearer_auth(admin).reply().await.is(404);

    join_all([app.revision(&paste, 1), app.revision(&paste, 2)]).await;
    app.stop().await;
    let reads = app.rows(Topic::Events).await.into_iter().filter(|event| event["kind"] == "read");
    assert_eq!(
        reads.map(|event| event["paste_id"].as_i64()).collect::<Vec<_>>(),
        [Some(app.row(&paste).await.paste.id); 2]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn of_edits_that_race_on_two_nodes_one_passes_if_match_and_without_it_each_gets_a_number() {
    let app = TestApp::start().await;
    let (nodes, paste) = ([&app, &app.sibling(NodeRole::Write)], app.paste("", "one").await);
    let tag = app.get(&paste.api()).reply().await.header("etag").to_owned();
    let put =
        |round: &str, place: usize| nodes[place % 2].put(&paste).json(&json!({"text": format!("{round} {place}")}));

    let guarded = join_all((0..8).map(|place| put("guarded", place).header("if-match", &tag).reply())).await;
    let mut statuses: Vec<_> = guarded.iter().map(|reply| reply.status).collect();
    let winner = statuses.iter().position(|&status| status == 200).unwrap();
    statuses.remove(winner);
    assert_eq!((statuses, app.revision(&paste, 2).await.text()), (vec![412; 7], format!("guarded {winner}")));

    let mut numbers = BTreeSet::new();
    for (place, reply) in join_all((0..8).map(|place| put("free", place).reply())).await.into_iter().enumerate() {
        let number = reply.is(200).json()["revision"].as_u64().unwrap();
        assert_eq!(app.revision(&paste, number).await.text(), format!("free {place}"));
        numbers.insert(number);
    }
    assert!(numbers.into_iter().eq(3..=10));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tag_changes_with_every_edit_and_a_guarded_retry_makes_no_revision() {
    let app = TestApp::start().await;
    let paste = app.paste("", "one").await;
    let mut tags = vec![app.read(&paste).await.header("etag").to_owned()];
    for edit in [json!({"text": "two"}), json!({"text": "one"}), json!({"text": "one", "title": "t"})] {
        let reply = app.put(&paste).header("if-match", tags.last().unwrap()).json(&edit).reply().await.is(200);
        assert!(!tags.iter().any(|tag| tag == reply.header("etag")));
        app.get(&paste.raw()).header("if-none-match", tags.join(", ")).reply().await.is(200);
        app.put(&paste).header("if-match", tags.last().unwrap()).json(&edit).reply().await.is(412);
        tags.push(reply.header("etag").to_owned());
    }
    app.get(&paste.raw()).header("if-none-match", &tags[3]).reply().await.is(304);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_may_turn_a_text_into_files_and_back() {
    let (app, image) = (TestApp::start().await, png(2 * MIB));
    let paste = app.paste_files("", &[("a.py", b"a")]).await;
    let made = app.put(&paste).multipart(form_of(&[("a.py", b"b"), ("shot.png", &image)])).reply().await.is(200).json();
    assert!(made["title"].is_null() && made["syntax"].is_null(), "{made}");
    let made = app.put(&paste).multipart(form_of(&[("c.rs", b"c")])).reply().await.is(200).json();
    assert_eq!([&made["title"], &made["syntax"]], ["c.rs", "rs"]);
    let titled = app.paste_files("title=Mine", &[("a.py", b"a")]).await;
    let made = app.put(&titled).multipart(form_of(&[("README.md", b"a")])).reply().await.json();
    assert_eq!([&made["title"], &made["syntax"]], ["Mine", "md"]);
    assert!(app.get(&format!("{}/shot.png?revision=2", paste.raw())).reply().await.body == image);
    app.get(&format!("{}/shot.png", paste.raw())).reply().await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_edit_names_its_cause_and_changes_nothing() {
    let app = TestApp::start().await;
    let ada = app.user("ada", Role::User).await;
    let (paste, burn) = (app.paste_as(&ada, "", "one").await, app.paste("burn=1", "one").await);
    let old_token = paste.key.parse::<LinkKey>().unwrap().token(&app.stores.install, TokenRights::Delete);
    let (old, wrong) =
        (TestPaste { token: old_token, ..paste.clone() }, TestPaste { token: burn.token.clone(), ..paste.clone() });
    let text = json!({"text": "two"});
    for (paste, body, status, cause) in [
        (&old, &text, 403, "only deletes"),
        (&wrong, &text, 403, "not this paste's"),
        (&burn, &text, 409, "a burn paste cannot be edited"),
        (&paste, &json!({"text": "two", "expires": "never"}), 400, "cannot change `expires`"),
        (&paste, &json!({"text": "two", "visibility": "public"}), 400, "cannot change `visibility`"),
        (&paste, &json!({"text": ""}), 400, "empty"),
        (&paste, &json!({"text": "x".repeat(MIB + 1)}), 413, "1,048,576"),
    ] {
        app.put(paste).json(body).reply().await.refuses(status, cause);
    }
    set_disabled(&*app.stores.index, &"ada".parse().unwrap(), true).await.unwrap();
    app.put(&paste).json(&text).reply().await.refuses(403, "closed");
    app.delete_revision(&paste, "1").await.refuses(403, "closed");
    assert_eq!((app.records(Topic::Pastes).await.len(), app.read(&burn).await.text()), (2, "one".into()));

    app.delete_revision(&old, "1").await.refuses(403, "only deletes");
    app.delete(&old).header("x-token", &old.token).reply().await.is(204);
}

#[tokio::test(flavor = "multi_thread")]
async fn any_revision_but_the_last_one_left_can_be_removed_and_its_number_is_not_used_again() {
    let app = TestApp::start().await;
    let paste = app.paste("title=secret", "secret").await;
    app.put(&paste).json(&json!({"text": "two", "title": ""})).reply().await.is(200);
    app.edit(&paste, "three").await;
    for number in ["1", "3"] {
        // So that it is in the cache.
        join_all((0..3).map(|_| app.revision(&paste, number.parse().unwrap()))).await;
        app.delete_revision(&paste, number).await.is(204);
        app.revision(&paste, number.parse().unwrap()).await.is(404);
        app.delete_revision(&paste, number).await.refuses(404, "no revision");
    }
    let shown = app.describe(&paste).await;
    assert_eq!(json!([shown["revision"], shown["text"], shown["title"]]), json!([2, "two", null]));
    app.delete_revision(&paste, "2").await.refuses(409, "only revision");
    for slip in ["revision=", "revision=two", "revision=2&revision=3", "rev=2"] {
        app.request(Method::DELETE, &format!("{}?{slip}", paste.api()))
            .header("x-token", &paste.token)
            .reply()
            .await
            .is(400);
    }
    assert_eq!(
        (app.edit(&paste, "four").await["revision"].clone(), app.numbers(&paste).await),
        (json!(4), json!([4, 2]))
    );

    app.delete(&paste).header("x-token", &paste.token).reply().await.is(204);
    app.revision(&paste, 2).await.refuses(404, "no such paste");
    app.put(&paste).json(&json!({"text": "five"})).reply().await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_that_the_removal_of_its_revision_overtakes_gets_neither_that_text_nor_404() {
    let app = TestApp::start().await;
    let paste = app.paste("", "one").await;
    app.edit(&paste, "secret").await;
    app.faults.set("log.fetch", Fault::AnswerHeld);
    let (read, ()) = tokio::join!(app.read(&paste), async {
        app.faults.wait_for_calls("log.fetch", 1).await;
        app.delete_revision(&paste, "2").await.is(204);
        app.faults.clear_all();
    });
    read.refuses(503, "just been deleted");
    assert_eq!(app.read(&paste).await.text(), "one");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_that_is_erased_under_its_head_counts_for_nothing() {
    let app = TestApp::start().await;
    let paste = app.paste("", "one").await;
    app.edit(&paste, "two").await;
    app.stores.index.remove(app.row(&paste).await.history().key_of(2).unwrap(), 1).await.unwrap();
    let other = app.sibling(NodeRole::All);
    assert_eq!((other.read(&paste).await.text(), other.numbers(&paste).await), ("one".into(), json!([1])));
    other.delete(&paste).header("x-token", &paste.token).reply().await.is(204);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_takes_no_anonymous_pastes_takes_no_anonymous_edits() {
    let app = TestApp::start().await;
    let (closed, ada) =
        (app.sibling_with(|settings| settings.auth.anonymous_pastes = false), app.user("ada", Role::User).await);
    closed
        .put(&app.paste("", "one").await)
        .json(&json!({"text": "two"}))
        .reply()
        .await
        .refuses(401, "no anonymous edits");
    closed.edit(&app.paste_as(&ada, "", "one").await, "two").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_that_is_full_takes_an_edit_again_once_a_revision_is_removed() {
    let app = TestApp::start().await;
    let paste = app.paste("", "1").await;
    for number in 2..=MAX_REVISIONS {
        app.edit(&paste, &number.to_string()).await;
    }
    app.put(&paste).json(&json!({"text": "more"})).reply().await.refuses(409, "at most 100 revisions");
    app.delete_revision(&paste, "7").await.is(204);
    assert_eq!(app.edit(&paste, "more").await["revision"], MAX_REVISIONS + 1);
}
