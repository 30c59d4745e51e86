use reqwest::multipart::{Form, Part};
use spillway_domain::accounts::Role;

use super::{Browser, MARKUP, assert_has, assert_markup_is_text, between};
use crate::app::{MIB, SendExt, TestApp};

#[tokio::test(flavor = "multi_thread")]
async fn the_text_boxs_line_ends_are_stored_as_lf_and_only_then_counted() {
    let app = TestApp::start().await;
    let browser = Browser::of(&app);
    let send = async |lines: usize| {
        browser.send(app.post("/new").multipart(Form::new().text("text", "\r\n".repeat(lines)))).await
    };
    let link = send(MIB).await.is(303).header("location").to_owned();
    assert!(app.get(&link).reply().await.body == "\n".repeat(MIB));
    assert_has(&send(MIB + 1).await.is(413).text(), "at most 1,048,576 bytes");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_is_stored_as_it_came_and_names_the_paste() {
    let app = TestApp::start().await;
    let file = Part::bytes(&b"a\r\n\xff"[..]).file_name("notes.py");
    let form = Form::new().text("title", "").text("text", "").part("file", file).text("syntax", "");
    let browser = Browser::of(&app);
    let link = browser.send(app.post("/new").multipart(form)).await.is(303).header("location").to_owned();
    assert_eq!(app.get(&link).reply().await.body, &b"a\r\n\xff"[..]);
    let described = app.get(&format!("/api/v1/pastes{link}")).reply().await.json();
    assert_eq!([&described["title"], &described["syntax"]], ["notes.py", "py"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_form_comes_back_as_it_was_sent() {
    let app = TestApp::start().await;
    let fields = [("text", MARKUP), ("title", MARKUP), ("syntax", "rust"), ("expires", "soonish"), ("burn", "true")];
    let page = Browser::of(&app).submit("/new", &fields).await.is(400).text();
    assert_has(&page, "Cannot read the expiry");
    assert_has(&page, r#"<option value="rust" selected>"#);
    assert_has(&page, r#"value="true" checked"#);
    assert_markup_is_text(&page);
    app.assert_nothing_stored().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_form_offers_only_expiries_that_the_server_takes() {
    let app = TestApp::with(|settings| settings.pastes.max_expiry = "3d".parse().unwrap()).await;
    let browser = Browser::of(&app);
    let page = browser.page("/").await;
    let choices = between(&page, r#"name="expires">"#, "</select>");
    assert!(choices.ends_with(r#"<option value="3d" selected>In 3 days</option>"#), "{choices}");
    for choice in choices.split("<option").skip(1) {
        browser.submit("/new", &[("text", "x"), ("expires", between(choice, "\"", "\""))]).await.is(303);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_starts_from_the_pastes_text_and_stays_private() {
    let app = TestApp::start().await;
    let owner = Browser::logged_in(&app, Role::User).await;
    let made = owner.submit("/new", &[("text", "\n</textarea>"), ("visibility", "private")]).await.is(303);
    let fork = format!("{}/fork", made.header("location"));
    let page = owner.page(&fork).await;
    assert_has(&page, ">\n\n&lt;/textarea&gt;</textarea>");
    assert_has(&page, r#"<option value="private" selected>"#);
    Browser::of(&app).get(&fork).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_browser_that_made_a_paste_can_delete_it_and_any_other_needs_the_token() {
    let app = TestApp::start().await;
    let (mut author, stranger) = (Browser::of(&app), Browser::of(&app));
    let link = author.follow(author.submit("/new", &[("text", "x")]).await);
    let delete = format!("{link}/delete");
    assert!(!author.page(&delete).await.contains(r#"name="token""#));
    assert_has(&stranger.page(&delete).await, r#"name="token""#);
    stranger.submit(&delete, &[]).await.is(403);
    stranger.submit(&delete, &[("token", "wrong")]).await.is(403);
    author.submit(&delete, &[]).await.is(200);
    author.get(&link).await.is(404);

    let uploaded = app.paste("", "x").await;
    author.submit(&format!("{}/delete", uploaded.link()), &[]).await.is(403);
    stranger.submit(&format!("{}/delete", uploaded.link()), &[("token", &uploaded.token)]).await.is(200);
    app.read(&uploaded).await.is(404);
}
