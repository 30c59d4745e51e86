//! Revisions and files are erased as a text is, and an edit whose node crashed is settled all the same.

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::json;
use spillway_domain::paste::MAX_PASTE_BYTES;
use spillway_domain::runtime::failpoint::{self, Failpoint};

use crate::support::{Client, Contents, Deployment, Reply, SavedIndex, Uploaded, until};

on_both_profiles!(
    no_store_holds_a_removed_revision_nor_any_of_a_deleted_or_expired_paste,
    the_paste_writer_settles_an_edit_whose_node_crashed_unless_another_came_first,
);

/// Its title, its files' names and every piece of them can be searched for.
fn files(name: &str) -> Form {
    let part = |bytes: usize| Part::text(name.repeat(bytes / name.len())).file_name(format!("{name}{bytes}"));
    Form::new().text("title", name.to_owned()).part("file", part(100)).part("file", part(MAX_PASTE_BYTES))
}

async fn upload(node: &Client, query: &str, name: &str) -> Uploaded {
    Reply::to(node.request(Method::POST, &format!("/?{query}")).multipart(files(name))).await.unwrap().uploaded()
}

async fn edit(node: &Client, paste: &Uploaded, form: Form) -> reqwest::Result<Reply> {
    let request = node.request(Method::PUT, &format!("/api/v1/pastes/{}", paste.key));
    Reply::to(request.header("x-token", &paste.delete_token).multipart(form)).await
}

fn text(text: &'static str) -> Form {
    Form::new().text("text", text)
}

async fn delete_revision(node: &Client, paste: &Uploaded, number: u32) {
    node.delete(&Uploaded { key: format!("{}?revision={number}", paste.key), ..paste.clone() }).await.expect(204);
}

async fn no_store_holds_a_removed_revision_nor_any_of_a_deleted_or_expired_paste(deployment: Deployment) {
    let node = deployment.start(["api"]).await;
    let (kept, deleted) = (upload(&node, "", "gone-first-").await, upload(&node, "", "gone-deleted-").await);
    for (paste, name) in [(&kept, "gone-second-"), (&kept, "kept-third-"), (&deleted, "gone-edit-")] {
        edit(&node, paste, files(name)).await.unwrap().expect(200);
    }
    deployment.run(["maintain"]).await;
    let contents = Contents::of(&deployment).await;
    assert!(["gone-first-", "gone-second-", "gone-edit-"].iter().all(|name| contents.holding(name).len() >= 3));
    assert!(!contents.holding("gone-").iter().any(|place| place.starts_with("lake/")));
    let sizes = deployment.sql("SELECT count(*) AS pastes, min(size) > 1000000 AS is_of_files FROM pastes").await;
    assert_eq!(sizes, json!([{ "pastes": 2, "is_of_files": true }]));

    // These go before the paste writer has seen them.
    let (unstored, expired) =
        (upload(&node, "", "gone-unstored-").await, upload(&node, "expires=5s", "gone-expired-").await);
    edit(&node, &expired, files("gone-expired-edit-")).await.unwrap().expect(200);
    edit(&node, &unstored, text("kept").text("title", "")).await.unwrap().expect(200);
    for (paste, number) in [(&kept, 1), (&kept, 2), (&unstored, 1)] {
        delete_revision(&node, paste, number).await;
    }
    node.delete(&deleted).await.expect(204);
    until("one has expired", async || node.get(&format!("/raw/{}", expired.key)).await.status == 404).await;
    deployment.run(["maintain"]).await;
    assert_eq!(Contents::of(&deployment).await.holding("gone-"), [""; 0]);
    deployment.run(["check"]).await;

    let node = deployment.with("memcached.nodes", "").start(["api"]).await;
    assert!(node.read(&format!("{}/kept-third-{MAX_PASTE_BYTES}", kept.key)).await.starts_with(b"kept-third-"));
    assert_eq!(node.read(&unstored.key).await, "kept");
}

async fn the_paste_writer_settles_an_edit_whose_node_crashed_unless_another_came_first(deployment: Deployment) {
    let node = deployment.start(["api"]).await;
    let (alone, overtaken) = (node.upload("one").await, node.upload("one").await);
    for (paste, sent) in [(&alone, "in doubt"), (&overtaken, "gone-overtaken")] {
        let plan = format!("{}=crash", Failpoint::EditIndexed.name());
        let doomed = deployment.command(["api"]).env(failpoint::VARIABLE, plan).start().await;
        edit(&doomed, paste, text(sent)).await.unwrap_err();
    }
    assert_eq!(edit(&node, &overtaken, text("one")).await.unwrap().json()["revision"], 2);
    deployment.run(["maintain"]).await;
    assert_eq!(node.read(&format!("{}?revision=2", alone.key)).await, "in doubt");
    assert_eq!(node.read(&overtaken.key).await, "one");
    assert_eq!(Contents::of(&deployment).await.holding("gone-"), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn edits_that_a_restored_index_lacks_and_the_files_of_a_crashed_upload_are_erased_after_a_week() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let paste = upload(&node, "", "kept-").await;
    let saved = SavedIndex::of(&deployment).await;
    edit(&node, &paste, files("gone-edit-")).await.unwrap().expect(200);
    let plan = format!("{}=crash", Failpoint::WriteFilesStored.name());
    let doomed = deployment.command(["api"]).env(failpoint::VARIABLE, plan).start().await;
    Reply::to(doomed.request(Method::POST, "/").multipart(files("gone-crashed-"))).await.unwrap_err();
    node.stop().await;
    deployment.run(["maintain"]).await;

    saved.put_back(&deployment).await;
    for (clock, is_held) in [("+0", true), ("+6d", true), ("+8d", false)] {
        deployment.command(["maintain"]).with_clock(clock).succeeds().await;
        let contents = Contents::of(&deployment).await;
        let found = ["gone-edit-", "gone-crashed-", "kept-"].map(|name| !contents.holding(name).is_empty());
        assert_eq!(found, [is_held, is_held, true], "{clock}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn revisions_that_a_node_deletes_while_its_clock_is_ahead_are_erased_on_time() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let (kept, deleted) = (upload(&node, "", "gone-first-").await, node.upload("one").await);
    for (paste, name) in [(&kept, "gone-second-"), (&kept, "kept-third-"), (&deleted, "gone-edit-")] {
        edit(&node, paste, files(name)).await.unwrap().expect(200);
    }
    deployment.run(["maintain"]).await;
    let ahead = deployment.command(["api"]).with_clock("+3d").start().await;
    tokio::join!(delete_revision(&ahead, &kept, 1), delete_revision(&ahead, &kept, 2));
    ahead.delete(&deleted).await.expect(204);
    deployment.run(["maintain"]).await;
    let contents = Contents::of(&deployment).await;
    assert!(
        !contents.holding("gone-").iter().any(|place| place.starts_with("blobs/")),
        "{:?}",
        contents.holding("gone-")
    );
    assert!(!contents.holding("kept-third-").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_index_regains_the_edits_in_the_log_and_a_repair_drops_a_deleted_revision_again() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let (redacted, busy) = (node.upload("one").await, node.upload("one").await);
    edit(&node, &redacted, text("secret").text("title", "gone-title")).await.unwrap().expect(200);
    deployment.run(["maintain"]).await;
    let saved = SavedIndex::of(&deployment).await;
    delete_revision(&node, &redacted, 2).await;
    deployment.run(["maintain"]).await;
    for _ in 0..10 {
        edit(&node, &busy, text("more")).await.unwrap().expect(200);
    }
    // Its record comes back too, and its files do not.
    let bare = upload(&node, "", "lost-files-").await;
    node.stop().await;
    let contents = Contents::of(&deployment).await;
    std::fs::remove_file(deployment.path("data").join(contents.holding(&"lost-files-".repeat(1000))[0])).unwrap();

    saved.put_back(&deployment).await;
    deployment.run(["maintain"]).await;
    assert!(deployment.run(["check", "--repair"]).await.contains("whose text was deleted"));
    deployment.run(["maintain"]).await;
    let node = deployment.start(["api"]).await;
    let listed = node.get(&format!("/api/v1/pastes/{}/revisions", busy.key)).await.json();
    assert_eq!((listed["revisions"].as_array().unwrap().len(), node.read(&redacted.key).await), (11, "one".into()));
    node.get(&format!("/raw/{}", bare.key)).await.expect(404);
    assert_eq!(Contents::of(&deployment).await.holding("gone-"), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_has_files_and_revisions_and_check_mends_or_names_a_damaged_pack_of_files() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let paste = node.upload("one").await;
    edit(&node, &paste, files("two-")).await.unwrap().expect(200);
    deployment.run(["maintain"]).await;
    deployment.run(["backup", "copy"]).await;
    let large = format!("{}/two-{MAX_PASTE_BYTES}", paste.key);
    assert!(
        deployment
            .with("data_dir", deployment.path("copy"))
            .start(["api"])
            .await
            .read(&large)
            .await
            .starts_with(b"two-")
    );

    let flip = async |at: usize| {
        let contents = Contents::of(&deployment).await;
        let pack = deployment.path("data").join(contents.holding(&"two-".repeat(1000))[0]);
        let mut bytes = std::fs::read(&pack).unwrap();
        bytes[at] ^= 1;
        // The backup has a link to the same file.
        std::fs::remove_file(&pack).and_then(|()| std::fs::write(pack, bytes)).unwrap();
    };
    // Its table of contents, and then a file.
    flip(20).await;
    deployment.run(["check", "--repair", "--accept-loss"]).await;
    assert!(node.read(&large).await.starts_with(b"two-"));
    flip(5000).await;
    let said = deployment.command(["check"]).finish().await.stdout;
    assert!(String::from_utf8(said).unwrap().contains("file 2 of revision 2 of paste"));
    deployment.run(["check", "--repair", "--accept-loss"]).await;
    until("the first revision is the newest", async || node.get(&format!("/raw/{}", paste.key)).await.body == "one")
        .await;
}
