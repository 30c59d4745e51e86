//! The pages of files and images, and the names of downloads.

use spillway_domain::stores::log::Topic;

use super::{Browser, MARKUP, assert_has, assert_markup_is_text, between};
use crate::app::{MIB, SendExt, TestApp, form_of, png};

#[tokio::test(flavor = "multi_thread")]
async fn a_page_shows_each_file_and_is_one_read_with_its_images() {
    let mut app = TestApp::start().await;
    let (image, log) = (png(2 * MIB), vec![b'x'; MIB + 1]);
    let files: [(&str, &[u8]); 5] = [
        ("a.rs", b"fn a() {}"),
        ("<b>.svg", MARKUP.as_bytes()),
        ("shot.png", &image),
        ("big.log", &log),
        ("a.bin", b"\0\xff"),
    ];
    let paste = app.paste_files("", &files).await;
    let browser = Browser::of(&app);
    let page = browser.page(&paste.link()).await;
    for wanted in
        ["5 files", r#"<span class="kw">fn"#, r#"id="f2-L1""#, "&lt;b&gt;.svg", "too large to show", "is not text"]
    {
        assert_has(&page, wanted);
    }
    assert!(!page.contains("<script>") && !page.contains("<img src=x") && page.len() < MIB);
    let source = between(&page, r#"<div class="image"><img src=""#, "\"");
    assert!(browser.get(source).await.is(200).body == image);
    browser.get(&format!("{}/image/2", paste.link())).await.is(404);

    app.stop().await;
    assert_eq!(app.rows(Topic::Events).await.iter().filter(|event| event["kind"] == "read").count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burnt_page_carries_every_file() {
    let app = TestApp::start().await;
    let paste = app.paste_files("burn=1", &[("a.txt", MARKUP.as_bytes()), ("shot.png", &png(MIB + 1))]).await;
    let page = Browser::of(&app).submit(&format!("{}/burn", paste.link()), &[]).await.is(200).text();
    assert_markup_is_text(&page);
    assert_has(&page, r#"<img src="data:image/png;base64,"#);
    assert_eq!(page.matches(r#"href="data:application/octet-stream;base64,"#).count(), 2);
    app.read(&paste).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_download_has_the_name_that_its_owner_would_expect() {
    let (app, image) = (TestApp::start().await, png(50));
    let cases: [(&str, &[u8], &str); 11] = [
        ("title=Screen Shot 1.png", &image, "Screen Shot 1.png"),
        ("title=My cat", &image, "My cat.png"),
        ("title=shot v1.final", &image, "shot v1.final.png"),
        ("", &image, "KEY.png"),
        ("", b"\0\xff", "KEY.bin"),
        ("title=my script.py", b"x", "my script.py"),
        ("title=Fix: a/b&syntax=python", b"x", "Fix- a-b.py"),
        ("syntax=markdown", b"x", "KEY.md"),
        ("title=pytest-8.1", b"x", "pytest-8.1.txt"),
        ("title=See example.com", b"x", "See example.com.txt"),
        ("title=Makefile", b"x", "Makefile"),
    ];
    for (query, bytes, expected) in cases {
        let paste = app.paste(query, bytes.to_vec()).await;
        let (expected, browser) = (expected.replace("KEY", &paste.key), Browser::of(&app));
        let reply = browser.get(&format!("{}/download", paste.link())).await.is(200);
        assert_eq!(
            reply.header("content-disposition"),
            format!("attachment; filename*=UTF-8''{}", expected.replace(' ', "%20"))
        );
        assert_has(&browser.page(&paste.link()).await, &format!(r#"download="{expected}""#));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_form_keeps_a_text_beside_its_files_and_a_refusal_says_what_it_could_not_keep() {
    let app = TestApp::start().await;
    let mut browser = Browser::of(&app);
    let form = |expires: &'static str| {
        form_of(&[("b.txt", b"b")]).text("text", "a\r\n").text("syntax", "python").text("expires", expires)
    };
    let refusal = browser.send(app.post("/new").multipart(form("soon"))).await.is(400).text();
    assert_has(&refusal, "Choose the files again");
    app.post("/new").multipart(form("soon").text("scripted", "true")).reply().await.refuses(400, "expiry");
    app.post("/new").multipart(form("1h").text("encrypt", "true")).reply().await.is(400);
    assert!(app.records(Topic::Pastes).await.is_empty());

    let link = browser.follow(browser.send(app.post("/new").multipart(form("1h"))).await);
    for (name, text) in [("text.py", "a\n"), ("b.txt", "b")] {
        assert_eq!(app.get(&format!("/raw{link}/{name}")).reply().await.text(), text);
    }
    let titled = form_of(&[("r.docx", b"PK\0\xff")]).text("title", "Report");
    let link = browser.follow(browser.send(app.post("/new").multipart(titled)).await);
    assert_has(&browser.page(&link).await, r#"download="r.docx""#);
}

#[tokio::test(flavor = "multi_thread")]
async fn new_from_this_lasts_as_long_as_the_original_was_meant_to() {
    let app = TestApp::start().await;
    for (query, chosen) in [("expires=10m", "In 10 minutes"), ("expires=3d", "In 3 days"), ("", "Never")] {
        let page = Browser::of(&app).page(&format!("{}/fork", app.paste(query, "x").await.link())).await;
        assert_eq!(between(between(&page, r#"name="expires""#, "</select>"), " selected>", "<"), chosen);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_reply_is_many_times_the_largest_paste() {
    let app = TestApp::start().await;
    let (browser, lines, nuls) = (Browser::of(&app), vec![b'\n'; 20_000], vec![0; 4 * MIB]);
    let page = browser.page(&app.paste_files("", &[("a", &lines[..]); 20]).await.link()).await;
    assert!(page.len() < 8 * MIB && page.contains("too large to show"), "{}", page.len());

    let json = app.get(&app.paste_files("", &[("a", &nuls[..]); 2]).await.api()).reply().await.is(200);
    assert!(json.body.len() < 12 * MIB);
    let quotes = form_of(&[]).text("text", "\"".repeat(9 * MIB));
    assert!(browser.send(app.post("/new").multipart(quotes)).await.is(413).body.len() < MIB);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_line_as_the_title_leaves_terminal_output_its_colours() {
    let app = TestApp::start().await;
    let paste = app.paste("title=pytest tests/test_a.py", "\x1b[31mF\x1b[0m\n").await;
    assert_has(&Browser::of(&app).page(&paste.link()).await, "Terminal output");
}
