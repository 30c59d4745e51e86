//! wgetpaste, rustypaste and 0x0, which all post a form to `/`.

use jiff::Timestamp;
use reqwest::multipart::{Form, Part};
use spillway_ingest_api::NodeRole;

use crate::app::{SendExt, TestApp};
use crate::uploading::{file, lifetime_seconds};

#[tokio::test(flavor = "multi_thread")]
async fn a_form_framed_with_bare_line_feeds_keeps_its_text_byte_for_byte() {
    let app = TestApp::start().await;
    let post = |form: String| app.post("/").header("content-type", "multipart/form-data; boundary=W+1").body(form);
    let head = "--W+1\nContent-Disposition: form-data; name=\"title\"\n\nbuild\n\
                --W+1\nContent-Disposition: form-data; name=\"file\"; filename=\"echo \"a\"; ls\"\n\n";
    for text in ["one line", "\n\nunix\n\n", "dos\r\n\r\n", "ends in CR\r", "--W+\n --W+1\n"] {
        let paste = post(format!("{head}{text}\n--W+1--\n")).reply().await.pasted();
        let shown = app.describe(&paste).await;
        assert_eq!([&shown["text"], &shown["title"]], [text, "build"]);
    }
    post(format!("{head}cut short\n")).reply().await.refuses(400, "multipart");
    post(format!("{head}\n--W+1--\n")).reply().await.refuses(400, "empty");
}

#[tokio::test(flavor = "multi_thread")]
async fn rustypastes_header_sets_the_expiry() {
    let app = TestApp::start().await;
    let post = |path, expire| app.post(path).header("expire", expire).multipart(file("x")).reply();
    post("/", "soon").await.refuses(400, "soon");
    post("/?expires=1h", "2h").await.refuses(400, "twice");
    app.assert_nothing_stored().await;
    for (expire, seconds) in [("10min", 600), ("1m", 60), ("1M", 30 * 86_400), ("2days", 2 * 86_400)] {
        assert_eq!(lifetime_seconds(&app.describe(&post("/", expire).await.pasted()).await), seconds);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rustypastes_oneshot_part_is_read_once() {
    let app = TestApp::start().await;
    let form = Form::new().part("oneshot", Part::text("once").file_name("x.txt"));
    let paste = app.post("/").multipart(form).reply().await.pasted();
    assert_eq!(app.read(&paste).await.is(200).text(), "once");
    app.read(&paste).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bare_number_in_a_form_is_hours_or_epoch_milliseconds() {
    let app = TestApp::start().await;
    let post = |expires| app.post("/").multipart(file("x").text("secret", "").text("expires", expires)).reply();
    for bad in ["0", "-1", "1800000000", "1700000000000", "99999999999999999"] {
        post(bad).await.refuses(400, "expiry");
    }
    app.assert_nothing_stored().await;

    assert_eq!(post("32500000000123").await.is(201).header("x-expires"), "32500000000123");
    let reply = post("24").await;
    let told = reply.header("x-expires").to_owned();
    let shown = app.describe(&reply.pasted()).await;
    assert_eq!(lifetime_seconds(&shown), 86_400);
    assert_eq!(told, shown["expires_at"].as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond().to_string());
    assert!(!post("never").await.is(201).has("x-expires"));
}

#[tokio::test(flavor = "multi_thread")]
async fn posting_its_token_to_a_link_deletes_the_paste() {
    let app = TestApp::start().await;
    let (first, second) = (app.paste("", "x").await, app.paste("", "y").await);
    let post = |fields: &[(&str, &str)]| app.post(&first.link()).form(fields).reply();
    post(&[("token", &second.token), ("delete", "")]).await.refuses(403, "Token");
    post(&[("delete", "")]).await.is(401);
    post(&[("token", &first.token), ("expires", "1")]).await.refuses(400, "post `token` and `delete`");
    post(&[("token", &first.token), ("delete", ""), ("later", "1")]).await.refuses(400, "`later`");
    app.sibling(NodeRole::Read).post(&first.link()).reply().await.refuses(405, "reads only");
    app.read(&first).await.is(200);

    post(&[("token", &first.token), ("delete", "")]).await.is(200);
    let form = Form::new().text("token", second.token.clone()).text("delete", "");
    app.post(&format!("{}.txt", second.link())).multipart(form).reply().await.is(200);
    app.read(&first).await.is(404);
    app.read(&second).await.is(404);
}
