//! Pastes of several files, and large files.

use std::io::{Cursor, Read};
use std::time::Duration;

use bytesize::ByteSize;
use futures::future::join_all;
use reqwest::Method;
use serde_json::json;
use spillway_domain::settings::Pastes;
use spillway_domain::stores::log::Topic;
use spillway_domain::time::{self, Period};
use spillway_ingest_api::NodeRole;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::app::{DEADLINE, MIB, SendExt, TestApp, form_of, png, until_closed};
use crate::faults::Fault;

fn unzip(bytes: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let count = zip.len();
    let file = |place| {
        let (mut file, mut bytes) = (zip.by_index(place).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        (String::from_utf8(file.name_raw().to_vec()).unwrap(), bytes)
    };
    (0..count).map(file).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_file_reads_back_at_once_on_another_node_alone_and_in_the_zip_whatever_their_size() {
    let app = TestApp::start().await;
    let other = app.sibling(NodeRole::Read);
    for image in [png(100), png(3 * MIB)] {
        let files: [(&str, &[u8]); 4] =
            [("a.py", b"a\r\n"), ("__init__.py", b""), ("50% + é.png", &image), ("z", b"z")];
        let paste = app.paste_files("", &files).await;
        let shown = other.describe(&paste).await;
        assert_eq!((&shown["size"], &shown["text"]), (&json!(image.len() + 4), &json!(null)));
        for ((name, bytes), described) in files.iter().zip(shown["files"].as_array().unwrap()) {
            let path = described["raw_url"].as_str().unwrap().split_once(&other.address.to_string()).unwrap().1;
            // The third read is from the cache.
            for _ in 0..3 {
                assert!(other.get(path).reply().await.is(200).body == bytes && described["name"] == *name, "{name}");
            }
        }
        assert_eq!(shown["files"][0]["text"], "a\r\n");
        let zip = other.read(&paste).await.is(200);
        assert_eq!(zip.header("content-type"), "application/zip");
        assert!(unzip(&zip.body) == files.map(|(name, bytes)| (name.to_owned(), bytes.to_vec())));
        other.get(&format!("{}/b.py", paste.raw())).reply().await.refuses(404, "no file `b.py`");

        app.delete(&paste).header("x-token", &paste.token).reply().await.is(204);
        app.get(&format!("{}/a.py", paste.raw())).reply().await.refuses(404, "no such paste");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_file_is_in_no_record_and_no_cache() {
    let (app, image) = (TestApp::start().await, png(2 * MIB));
    let paste = app.request(Method::PUT, "/shot.png").body(image.clone()).reply().await.pasted();
    assert!(app.records(Topic::Pastes).await[0].len() < 1000);
    for _ in 0..3 {
        assert!(app.read(&paste).await.is(200).body == image);
    }
    let reads = app.faults.calls("blobs.read");
    crate::app::eventually("a read goes to the blobs again", async || {
        app.get(&format!("{}/shot.png", paste.raw())).reply().await.is(200);
        app.faults.calls("blobs.read") > reads
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_share_the_copy_of_a_large_file_that_a_slow_one_holds() {
    let app = TestApp::with(|settings| {
        settings.pastes.max_size = ByteSize::mib(32);
        settings.api.idle_timeout = Period(DEADLINE);
    })
    .await;
    // Far more than a socket's buffers take.
    let paste = app.paste_files("", &[("shot.png", &png(24 * MIB))]).await;
    let mut slow = app.connect(&format!("GET {} HTTP/1.1\r\nHost: a\r\n\r\n", paste.raw())).await;
    slow.read_u8().await.unwrap();
    assert_eq!(app.get(&format!("{}/shot.png", paste.raw())).reply().await.is(200).body.len(), 24 * MIB);
    // By now the manifest is cached.
    let reads = app.faults.calls("blobs.read");
    app.read(&paste).await.is(200);
    assert_eq!(app.faults.calls("blobs.read"), reads);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_upload_has_the_time_of_a_text_for_each_mebibyte() {
    let (app, image) = (TestApp::with(|settings| settings.api.body_timeout = Period::seconds(2)).await, png(10 * MIB));
    let head =
        format!("PUT /a.png HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", image.len());
    let mut connection = app.connect(&head).await;
    connection.write_all(&image[..9 * MIB]).await.unwrap();
    // The limit itself is a time, so this wait is by the clock.
    tokio::time::sleep(Duration::from_secs(3)).await;
    connection.write_all(&image[9 * MIB..]).await.unwrap();
    assert!(until_closed(connection).await.starts_with("HTTP/1.1 201"));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_an_image_by_its_bytes_gets_a_type_that_a_browser_renders() {
    let app = TestApp::start().await;
    let script = b"<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>";
    let files: [(&str, &[u8]); 5] = [
        ("a.svg", script),
        ("a.html", script),
        ("fake.png", script),
        ("real.html", &png(50)),
        ("a.pdf", b"%PDF-\0\xff"),
    ];
    let (paste, text) = (app.paste_files("", &files).await, "text/plain; charset=utf-8");
    for ((name, _), media_type) in files.into_iter().zip([text, text, text, "image/png", "application/octet-stream"]) {
        let reply = app.get(&format!("{}/{name}", paste.raw())).header("accept", "text/html").reply().await.is(200);
        assert_eq!(reply.header("content-type"), media_type, "{name}");
        assert!(reply.header("content-security-policy").contains("sandbox"));
    }
    let lone = app.paste_files("", &[("shot.png", &png(50))]).await;
    for path in [lone.raw(), format!("{}/shot.png", lone.raw())] {
        assert_eq!(app.get(&path).reply().await.is(200).header("content-type"), "image/png");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_limit_is_met_exactly_and_a_refusal_names_it() {
    let app = TestApp::with(|settings| settings.pastes.max_size = ByteSize::mib(2)).await;
    assert!(serde_json::from_value::<Pastes>(json!({"max_size": "65MiB"})).unwrap_err().to_string().contains("64"));
    let send = async |files: &[(&str, &[u8])]| app.post("/").multipart(form_of(files)).reply().await;
    let (text, one): (_, (&str, &[u8])) = (vec![b'x'; MIB + 1], ("a", b"x"));
    send(&[one; 21]).await.refuses(400, "at most 20 files");
    send(&[one, ("b", &png(2 * MIB))]).await.refuses(413, "2.0 MiB of files");
    send(&[("a.txt", &text)]).await.refuses(413, "1,048,576 bytes");
    send(&[("a", b""), ("b", b"")]).await.refuses(400, "empty");
    send(&[one, (&"n".repeat(201), b"x")]).await.refuses(400, "at most 200 characters");
    app.assert_nothing_stored().await;

    send(&[one, ("b", &png(2 * MIB - 1))]).await.pasted();
    let twenty = app.describe(&send(&[one; 20]).await.pasted()).await;
    assert_eq!([&twenty["files"][0]["name"], &twenty["files"][19]["name"]], ["a", "a-20"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burn_pastes_files_are_served_together_and_once() {
    let (app, image) = (TestApp::start().await, png(2 * MIB));
    let paste = app.paste_files("burn=1", &[("a.txt", b"a"), ("b.png", &image)]).await;
    app.get(&format!("{}/a.txt", paste.raw())).reply().await.refuses(409, "come together");
    app.get(&format!("{}/image/2", paste.link())).reply().await.is(404);
    assert!(!app.request(Method::HEAD, &paste.raw()).reply().await.is(200).has("content-disposition"));
    let titled = app.paste("burn=1&title=a.txt", "a").await;
    app.request(Method::HEAD, &format!("{}/a.txt", titled.raw())).reply().await.is(409);
    let replies = join_all((0..4).map(|_| app.read(&paste))).await;
    let served: Vec<_> = replies.iter().filter(|reply| reply.status != 404).collect();
    assert!(served.len() == 1 && unzip(&served[0].body)[1].1 == image);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_makes_one_paste_and_files_that_were_stored_in_vain_are_queued_for_erasure() {
    let (app, image) = (TestApp::start().await, png(2 * MIB));
    let send =
        |name| app.post("/").header("idempotency-key", "k").multipart(form_of(&[("a", b"a"), (name, &image)])).reply();
    app.faults.set("log.append", Fault::Down);
    send("b").await.is(503);
    let queued = app.stores.index.due_erasures(time::now(), None, 9).await.unwrap();
    assert!(matches!(queued[..], [entry] if entry.orphan_created_at.is_some()), "{queued:?}");

    app.faults.clear_all();
    assert_eq!(send("b").await.pasted(), send("b").await.pasted());
    send("c").await.refuses(422, "a different paste");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_field_that_asks_to_fetch_or_shorten_a_link_is_refused() {
    let app = TestApp::start().await;
    for field in ["url", "shorten", "remote"] {
        let form = reqwest::multipart::Form::new().text(field, "https://example.org/");
        app.post("/").multipart(form).reply().await.refuses(400, "neither fetches nor shortens");
    }
    app.assert_nothing_stored().await;
}
