use spillway_domain::accounts::Role;

use super::{Browser, assert_has, between};
use crate::app::{SendExt, TestApp};

const ROUTES: [&str; 10] =
    ["/", "/public", "/trending", "/mine", "/login", "/signup", "/account", "/reports", "/sql", "/pipeline"];

#[tokio::test(flavor = "multi_thread")]
async fn every_page_has_a_strict_policy_and_links_only_within_the_public_urls_path() {
    let app = TestApp::with(|settings| {
        settings.public_url = Some("https://example.org/paste".into());
        settings.auth.sign_up = true;
    })
    .await;
    let paste = app.paste("visibility=public&syntax=md", "| a |\n|--:|\n| 1 |\n").await;
    let admin = Browser::logged_in(&app, Role::Admin).await;
    let of_the_paste = ["", "/stats", "/fork", "/report", "/delete"].map(|page| paste.link() + page);

    for route in ROUTES.into_iter().chain(of_the_paste.iter().map(String::as_str)).chain(["/no/such/page"]) {
        let reply = admin.get(route).await.is(if route == "/no/such/page" { 404 } else { 200 });
        assert_eq!(reply.header("content-type"), "text/html; charset=utf-8");
        assert_eq!(reply.header("referrer-policy"), "same-origin");
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        let page = reply.text();
        assert!(!page.contains(" style=") && !page.contains("<style"), "{route} has an inline style");
        for attribute in [" href=\"", " src=\"", " action=\"", " data-source=\""] {
            for link in page.split(attribute).skip(1) {
                assert!(link.starts_with("/paste/") || link.starts_with('#'), "{route} links to {link:.40}");
            }
        }
    }
    let made = Browser::of(&app).submit("/new", &[("text", "x")]).await.is(303);
    assert!(made.header("location").starts_with("/paste/"));
    assert_has(made.header("set-cookie"), &format!("Path={}", made.header("location")));
    assert_has(made.header("set-cookie"), "Secure");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_page_ignores_parameters_that_it_does_not_know() {
    let app = TestApp::with(|settings| settings.auth.sign_up = true).await;
    let (paste, admin) = (app.paste("", "x").await, Browser::logged_in(&app, Role::Admin).await);
    let of_the_paste = ["", "/stats", "/fork", "/report", "/delete", "/download", "/qr"].map(|it| paste.link() + it);
    for route in ROUTES.into_iter().chain(of_the_paste.iter().map(String::as_str)) {
        admin.page(&format!("{route}?utm_source=x&utm_source=y&fbclid")).await;
    }
    admin.get("/public?utm_source=x&cursor=!").await.is(400);
    admin.get("/api/v1/pastes?utm_source=x").await.refuses(400, "`utm_source`");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_asset_is_kept_for_long_only_under_its_own_version() {
    let app = TestApp::start().await;
    let home = Browser::of(&app).page("/").await;
    let styles = app.get(between(&home, r#"<link rel="stylesheet" href=""#, "\"")).reply().await.is(200);
    assert_eq!(styles.header("content-type"), "text/css; charset=utf-8");
    assert_has(styles.header("cache-control"), "immutable");
    assert_eq!(app.get("/assets/spillway.css?v=other").reply().await.is(200).header("cache-control"), "no-store");
    app.get("/assets/other.css").reply().await.refuses(404, "no such asset");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_is_a_page_for_a_browser_except_under_the_api() {
    let app = TestApp::start().await;
    let browser = Browser::of(&app);
    assert_has(&browser.get("/AAAAAAA").await.is(404).text(), "<p>No such paste.</p>");
    browser.get("/api/v1/pastes/AAAAAAA").await.refuses(404, "no such paste");
    app.get("/AAAAAAA").reply().await.refuses(404, "no such paste");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_section_needs_its_role() {
    let app = TestApp::start().await;
    let (user, analyst) = (Browser::logged_in(&app, Role::User).await, Browser::logged_in(&app, Role::Analyst).await);
    for route in ["/sql", "/pipeline", "/reports"] {
        assert!(!user.page("/").await.contains(route));
        user.get(route).await.is(403);
    }
    user.submit("/sql", &[("query", "SELECT 1"), ("download", "csv")]).await.is(403);
    analyst.page("/sql").await;
    analyst.submit("/pipeline/events/pause", &[]).await.is(403);
    analyst.submit("/reports", &[("remove", "1")]).await.is(403);
    Browser::of(&app).submit("/pipeline/events/pause", &[]).await.is(401);
}

#[tokio::test(flavor = "multi_thread")]
async fn another_site_cannot_send_our_forms() {
    let app = TestApp::start().await;
    let (paste, cookie) = (app.paste("burn=1", "x").await, app.log_in("admin", Role::Admin).await);
    let of_the_paste = ["/burn", "/delete", "/report"].map(|page| paste.link() + page);
    let others = ["/new", "/login", "/logout", "/account/keys", "/sql", "/reports", "/pipeline/events/pause"];
    for route in others.into_iter().chain(of_the_paste.iter().map(String::as_str)) {
        let forged = app.post(route).header("cookie", &cookie).header("sec-fetch-site", "cross-site");
        forged.form(&[("text", "x")]).reply().await.is(403);
    }
    app.read(&paste).await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_browsers_and_crawlers_ask_for_unbidden_is_not_taken_for_a_paste() {
    let app = TestApp::start().await;
    assert_eq!(app.get("/favicon.ico").reply().await.is(200).header("content-type"), "image/svg+xml");
    assert_has(&app.get("/robots.txt").reply().await.is(200).text(), "Disallow: /\n");
}
