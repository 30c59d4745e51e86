//! Editing in a browser, and the history.

use serde_json::json;

use super::{Browser, MARKUP, assert_has, assert_markup_is_text, between, shown_text};
use crate::app::{SendExt, TestApp, TestPaste, form_of, png};

fn author<'a>(app: &'a TestApp, paste: &TestPaste) -> Browser<'a> {
    Browser { app, cookie: format!("spillway_token={}", paste.token) }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_form_keeps_line_ends_and_untouched_files_and_takes_new_ones() {
    let (app, image) = (TestApp::start().await, png(50));
    let files: [(&str, &[u8]); 5] =
        [("dos.bat", b"a\r\nb\r\n"), ("unix.sh", b"a\n"), ("mixed", b"a\r\nb\n"), ("shot.png", &image), ("old", b"x")];
    let paste = app.paste_files("title=kit", &files).await;
    let browser = author(&app, &paste);
    let page = browser.page(&format!("{}/edit", paste.link())).await;
    assert_eq!(page.matches("<textarea").count(), 4);
    let fields = [
        ("title", "kit"),
        ("text1", "a\r\nc\r\n"),
        ("text2", "a\r\nc\r\n"),
        ("text3", "a\r\nb\r\n"),
        ("remove5", "on"),
    ];
    let form = fields.into_iter().fold(form_of(&[("new", b"n")]), |form, (name, value)| form.text(name, value));
    let action = between(&page, r#"class="card composer" method="post" action=""#, "\"");
    assert_eq!(browser.send(app.post(action).multipart(form)).await.is(303).header("location"), paste.link());

    let shown = app.describe(&paste).await;
    let files: Vec<_> =
        shown["files"].as_array().unwrap().iter().map(|file| json!([file["name"], file["text"]])).collect();
    let expected = json!([
        ["dos.bat", "a\r\nc\r\n"],
        ["unix.sh", "a\nc\n"],
        ["mixed", "a\r\nb\n"],
        ["shot.png", null],
        ["new", "n"]
    ]);
    assert_eq!((json!(files), &shown["title"]), (expected, &json!("kit")));
    let history = browser.page(&format!("{}/history", paste.link())).await;
    assert_eq!(["changed", "added", "removed"].map(|it| history.matches(&format!("<small>{it}<")).count()), [2, 1, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_form_and_a_strangers_form_come_back_with_their_text() {
    let app = TestApp::start().await;
    let paste = app.paste("", "one").await;
    let action = format!("{}/edit?revision=1", paste.link());
    assert_markup_is_text(&Browser::of(&app).submit(&action, &[("text1", MARKUP)]).await.is(403).text());
    Browser::of(&app).submit(&action, &[("text1", "two"), ("token", &paste.token)]).await.is(303);
    let stale = author(&app, &paste).submit(&action, &[("text1", MARKUP)]).await.is(412).text();
    assert_markup_is_text(&stale);
    assert_has(&stale, "newest revision is 2");
    assert_eq!(app.read(&paste).await.text(), "two");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_history_shows_what_changed_and_lets_the_author_delete_one_revision() {
    let app = TestApp::start().await;
    let paste = app.paste("title=old", "same\npassword\n").await;
    app.put(&paste).json(&json!({"text": format!("same\n{MARKUP}\n"), "title": "new"})).reply().await.is(200);
    let (link, browser) = (paste.link(), author(&app, &paste));
    assert_has(&browser.page(&link).await, "what changed");
    let older = browser.page(&format!("{link}?revision=1")).await;
    assert_eq!(shown_text(&older), "same\npassword\n");
    assert_has(&older, &format!(r#"href="/raw{link}?revision=1""#));

    let (history, delete) = (format!("{link}/history"), format!("{link}/delete?revision=1"));
    let page = browser.page(&history).await;
    assert_markup_is_text(&page);
    ["<del>password</del>", "<del><bdi>old", &delete].into_iter().for_each(|wanted| assert_has(&page, wanted));
    assert!(!Browser::of(&app).page(&history).await.contains(&delete));
    Browser::of(&app).submit(&delete, &[]).await.is(403);

    assert_has(&browser.page(&delete).await, "Delete revision 1?");
    assert_eq!(browser.submit(&delete, &[]).await.is(303).header("location"), history);
    let page = browser.page(&history).await;
    assert!(!page.contains("password") && !page.contains(">old<"), "{page}");
}
