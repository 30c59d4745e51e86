use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};
use spillway_domain::accounts::Role;
use tokio::io::AsyncWriteExt;

use crate::app::{MIB, SendExt, TestApp, chunked, gzip, until_closed};
use crate::faults::Fault;

pub const AWKWARD: &[u8] = b"\xef\xbb\xbfa=b&c+d%20\r\n--boundary\r\n\0\xff\xfe \n\n";

pub fn file(bytes: impl Into<Vec<u8>>) -> Form {
    Form::new().part("file", Part::bytes(bytes.into()).file_name("notes.txt"))
}

pub fn lifetime_seconds(paste: &Value) -> i64 {
    let time = |name: &str| paste[name].as_str().unwrap().parse::<Timestamp>().unwrap();
    time("expires_at").duration_since(time("created_at")).as_secs()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_reads_back_byte_for_byte_however_it_was_sent() {
    let app = TestApp::start().await;
    for upload in [
        app.post("/").body(AWKWARD),
        app.post("/").header("content-type", "application/x-www-form-urlencoded").body(AWKWARD),
        app.post("/").header("content-type", "application/json").body(AWKWARD),
        app.post("/").header("content-encoding", "gzip").body(gzip(AWKWARD)),
        app.post("/").multipart(file(AWKWARD)),
        app.post("/").multipart(Form::new().part("sprunge", Part::bytes(AWKWARD))),
        app.post("/").multipart(Form::new().part("f", Part::text("").file_name("")).part("text", Part::bytes(AWKWARD))),
        app.request(Method::PUT, "/notes.txt").body(AWKWARD),
        app.request(Method::PUT, "/").body(chunked(AWKWARD.into())),
    ] {
        let paste = upload.reply().await.pasted();
        for path in [paste.raw(), paste.link()] {
            let read = app.get(&path).reply().await.is(200);
            assert_eq!((&read.body[..], read.header("content-type")), (AWKWARD, "text/plain; charset=utf-8"));
        }
        let shown = app.describe(&paste).await;
        assert_eq!((&shown["text"], &shown["text_base64"]), (&Value::Null, &json!(BASE64_STANDARD.encode(AWKWARD))));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_json_upload_is_answered_with_links_under_the_public_url() {
    let app = TestApp::with(|settings| settings.public_url = Some("https://example.org/paste/".into())).await;
    let body = "\u{feff}".to_owned() + r#"{"text": "\ufeffनमस्ते\r\n\ud83d\ude00", "title": null, "burn": false}"#;
    let reply = app.post("/api/v1/pastes").body(body).reply().await;
    let (made, paste) = (reply.json(), reply.pasted());
    let expected = json!({
        "key": paste.key,
        "paste_id": made["paste_id"].as_i64().unwrap(),
        "url": format!("https://example.org/paste/{}", paste.key),
        "raw_url": format!("https://example.org/paste/raw/{}", paste.key),
        "expires_at": null,
        "delete_token": paste.token,
    });
    assert_eq!(made, expected);
    let shown = app.describe(&paste).await;
    assert_eq!((&shown["text"], &shown["visibility"]), (&json!("\u{feff}नमस्ते\r\n😀"), &json!("unlisted")));
}

#[tokio::test(flavor = "multi_thread")]
async fn options_mean_the_same_in_a_query_a_form_and_json() {
    let app = TestApp::start().await;
    let form = file("x").text("title", "a é").text("syntax", "c++").text("visibility", "public");
    let json = json!({"text": "x", "title": "a é", "syntax": "c++", "visibility": "public", "expires": "1 week"});
    for upload in [
        app.post("/?title=a+%C3%A9&syntax=c++&visibility=public&expires=1+week&burn=0").body("x"),
        app.post("/?expires=7d").multipart(form),
        app.post("/api/v1/pastes").json(&json),
    ] {
        let shown = app.describe(&upload.reply().await.pasted()).await;
        assert_eq!([&shown["title"], &shown["syntax"], &shown["visibility"]], ["a é", "c++", "public"]);
        assert_eq!(lifetime_seconds(&shown), 7 * 86_400);
    }
    let paste = app.paste("expires=2999-05-17T09:30:00+02:00&title=", "x").await;
    let shown = app.describe(&paste).await;
    assert_eq!((&shown["expires_at"], &shown["title"]), (&json!("2999-05-17T07:30:00Z"), &Value::Null));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_option_is_named_and_nothing_is_stored() {
    let app = TestApp::start().await;
    for (query, cause) in [
        ("expirse=1h", "`expirse`"),
        ("expires=1h&expires=2h", "`expires` is given twice"),
        ("expires=", "expiry"),
        ("expires=soon", "soon"),
        ("expires=2001-01-01", "in the past"),
        ("visibility=secret", "visibility"),
        ("burn=yes", "`burn`"),
        ("syntax=a%20b", "syntax"),
        ("title=a%0Ab", "title"),
        ("title=%FF", "`title` is not UTF-8"),
    ] {
        app.post(&format!("/?{query}")).body("x").reply().await.refuses(400, cause);
    }
    for (form, cause) in [
        (file("x").text("expirse", "1h"), "`expirse`"),
        (Form::new().text("expirse", "1h").text("text", "x"), "`expirse`"),
        (file("x").text("burn", "1"), "`burn` is given twice"),
        (Form::new().text("title", "alone"), "no paste"),
        ((0..90).fold(file("x"), |form, n| form.text(n.to_string(), "")), "at most 80 parts"),
    ] {
        app.post("/?burn=1").multipart(form).reply().await.refuses(400, cause);
    }
    app.assert_nothing_stored().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_or_empty_body_is_refused_and_nothing_is_stored() {
    let app = TestApp::start().await;
    for (json, cause) in [
        (&br#"{"text": "x""#[..], "not valid JSON"),
        (br#"["x"]"#, "not a JSON object"),
        (br#"{"text": ""}"#, "empty"),
        (br#"{"title": "x"}"#, "`text`"),
        (br#"{"text": 7}"#, "`text` must be a string"),
        (br#"{"text": "\ud83d"}"#, "surrogate"),
        (b"{\"text\": \"\xff\"}", "UTF-8"),
        (br#"{"text": "x", "text": "y"}"#, "`text` is given twice"),
        (br#"{"text": "x", "expirse": "1h"}"#, "`expirse`"),
        (br#"{"text": "x", "expires": 60}"#, "`expires` must be a string"),
    ] {
        app.post("/api/v1/pastes").body(json).reply().await.refuses(400, cause);
    }
    app.post("/").body("").reply().await.refuses(400, "empty");
    app.post("/").multipart(file("")).reply().await.refuses(400, "empty");
    let cut_short = "--b\r\nContent-Disposition: form-data; name=\"f\"\r\n\r\nhalf of it";
    for content_type in ["multipart/form-data; boundary=b", "multipart/form-data; boundary=c", "multipart/form-data"] {
        app.post("/").header("content-type", content_type).body(cut_short).reply().await.refuses(400, "multipart");
    }
    app.post("/").header("content-encoding", "gzip").body("plain").reply().await.refuses(400, "gzip");
    app.post("/").header("content-encoding", "br").body("x").reply().await.refuses(415, "gzip");
    app.post("/").header("content-encoding", "gzip, gzip").body(gzip(gzip("x"))).reply().await.refuses(415, "gzip");

    let mut abandoned = app.connect("POST / HTTP/1.1\r\nHost: t\r\nContent-Length: 100\r\n\r\nhalf").await;
    abandoned.shutdown().await.unwrap();
    assert!(until_closed(abandoned).await.starts_with("HTTP/1.1 400"));
    app.assert_nothing_stored().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_mebibyte_is_taken_and_one_byte_more_is_not() {
    let app = TestApp::start().await;
    let uploads = |size| {
        let text = vec![1; size];
        [
            app.post("/").body(text.clone()),
            app.post("/").body(chunked(text.clone())),
            app.post("/").header("content-encoding", "gzip").body(gzip(&text)),
            app.post("/").multipart(file(text).text("title", "full")),
            app.post("/api/v1/pastes").body(format!(r#"{{"text": "{}"}}"#, r"\u0001".repeat(size))),
        ]
    };
    for upload in uploads(MIB + 1) {
        upload.reply().await.refuses(413, "1,048,576");
    }
    app.assert_nothing_stored().await;
    for upload in uploads(MIB) {
        let paste = upload.reply().await.pasted();
        assert!(app.read(&paste).await.is(200).body == vec![1; MIB]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_sends_all_before_it_reads_still_gets_its_413() {
    let app = TestApp::start().await;
    let size = 32 * MIB;
    for framing in
        [format!("Content-Length: {size}\r\n\r\n"), format!("Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n")]
    {
        let mut connection = app.connect(&format!("POST / HTTP/1.1\r\nHost: t\r\n{framing}")).await;
        connection.write_all(&vec![b'x'; size]).await.unwrap();
        connection.shutdown().await.unwrap();
        assert!(until_closed(connection).await.starts_with("HTTP/1.1 413"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operator_sets_the_usual_expiry_and_the_longest() {
    let app = TestApp::with(|settings| {
        settings.pastes.default_expiry = "1h".parse().unwrap();
        settings.pastes.max_expiry = "1d".parse().unwrap();
    })
    .await;
    for too_long in ["25h", "never"] {
        app.post(&format!("/?expires={too_long}")).body("x").reply().await.refuses(400, "maximum");
    }
    app.assert_nothing_stored().await;
    assert_eq!(lifetime_seconds(&app.describe(&app.paste("", "x").await).await), 3600);
    assert_eq!(lifetime_seconds(&app.describe(&app.paste("expires=1d", "x").await).await), 86_400);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_key_never_gets_anonymous_rights() {
    let app = TestApp::start().await;
    app.post("/").bearer_auth("spw_wrong").body("x").reply().await.refuses(401, "not valid");
    app.post("/").basic_auth("ada", Some("pw")).body("x").reply().await.refuses(401, "Bearer");
    app.post("/?visibility=private").body("x").reply().await.refuses(401, "private");
    app.assert_nothing_stored().await;
    let paste = app.paste("", "x").await;
    app.get(&paste.raw()).bearer_auth("spw_wrong").reply().await.refuses(401, "not valid");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operator_may_turn_anonymous_pastes_off() {
    let app = TestApp::with(|settings| settings.auth.anonymous_pastes = false).await;
    app.post("/").body("x").reply().await.refuses(401, "anonymous");
    app.post("/api/v1/pastes").json(&json!({"text": "x"})).reply().await.refuses(401, "anonymous");
    let paste = app.paste_as(&app.user("ada", Role::User).await, "", "x").await;
    app.read(&paste).await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_is_acknowledged_only_once_the_log_and_the_index_have_it() {
    let app = TestApp::start().await;
    for call in ["index.swap", "log.append", "index.insert"] {
        app.faults.set(call, Fault::Down);
        let refusal = app.post("/").body("x").reply().await.refuses(503, "the store is unavailable");
        assert!(!refusal.text().contains("internal.example"));
        app.faults.clear_all();
    }
    app.paste("", "x").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_files_name_gives_the_title_and_the_syntax_unless_options_do() {
    let app = TestApp::start().await;
    let named = |name: &'static str| app.post("/").multipart(Form::new().part("f", Part::text("x").file_name(name)));
    let put = |path: &str| app.request(Method::PUT, path).body("x");
    for (upload, expected) in [
        (put("/caf%C3%A9%20100%25.PY"), json!(["café 100%.PY", "py"])),
        (put("/main.rs?title=&syntax=text"), json!([null, "text"])),
        (put("/syslog.1"), json!(["syslog.1", null])),
        (put("/two%0Alines.c"), json!([null, "c"])),
        (put("/notes.for-my-lawyer"), json!(["notes.for-my-lawyer", null])),
        (put("/salary.JaneDoe"), json!(["salary.JaneDoe", null])),
        (put("/"), json!([null, null])),
        (named("/home/ada/init.lua"), json!(["init.lua", "lua"])),
        (named("-"), json!([null, null])),
    ] {
        let shown = app.describe(&upload.reply().await.pasted()).await;
        assert_eq!(json!([shown["title"], shown["syntax"]]), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_may_be_named_like_a_route() {
    let app = TestApp::start().await;
    for name in ["/sql", "/documents", "/raw", "/healthz"] {
        app.request(Method::PUT, name).body("x").reply().await.pasted();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_root_tells_a_shell_how_to_paste_on_this_server() {
    let app = TestApp::with(|settings| {
        settings.public_url = Some("https://example.org/paste".into());
        settings.pastes.max_expiry = "1 week".parse().unwrap();
    })
    .await;
    let usage = app.get("/").reply().await.is(200);
    assert_eq!((usage.header("content-type"), usage.header("vary")), ("text/plain; charset=utf-8", "Accept"));
    assert!(usage.text().contains("curl -T FILE https://example.org/paste/\n") && usage.text().contains("default 7d"));
}
