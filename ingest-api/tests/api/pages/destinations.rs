//! Logging in and signing up lead back to where one was.

use spillway_domain::accounts::Role;

use super::{Browser, between, encoded};
use crate::app::{Reply, TestApp};

/// The address of a page's last link with this text.
fn link(page: &str, text: &str) -> String {
    let (before, _) = page.rsplit_once(&format!(">{text}</a>")).unwrap_or_else(|| panic!("no {text} in {page}"));
    between(before.rsplit_once("<a ").unwrap().1, "href=\"", "\"").to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_destination_outlives_the_links_between_the_login_pages_and_a_refusal() {
    let app = TestApp::with(|settings| settings.auth.sign_up = true).await;
    let (start, mut browser) = (app.paste("", "x").await.link() + "/stats?over=week", Browser::of(&app));
    let login = link(&browser.page(&start).await, "Log in");
    assert_eq!(login, format!("/login?next={}", encoded(&start)));
    assert_eq!(link(&browser.page(&login).await, "Log in"), login);

    let sign_up = link(&browser.page(&login).await, "Sign up");
    let refused = browser.submit(&sign_up, &[("name", "ana"), ("password", "short")]).await.is(400).text();
    assert_eq!(link(&refused, "Log in"), login);
    assert_eq!(browser.follow(browser.submit(&sign_up, &[("name", "ana"), ("password", "long enough")]).await), start);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_that_starts_with_a_sign_is_a_destination_too() {
    let app = TestApp::start().await;
    let (api_key, mut browser) = (app.user("ana", Role::User).await, Browser::of(&app));
    for route in ["/-AAAAAA", "/_AAAAAA", "/?a"] {
        let login = format!("/login?next={}", encoded(route));
        assert_eq!(browser.follow(browser.submit(&login, &[("key", &api_key)]).await), route);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_form_that_is_sent_after_the_session_ended_leads_back_to_its_page() {
    let app = TestApp::with(|settings| settings.public_url = Some("https://example.org/paste".into())).await;
    let send = async |referer: &str| -> Reply {
        Browser::of(&app).send(app.post("/account/keys").header("referer", referer).form(&[("label", "x")])).await
    };
    let page = send("https://example.org/paste/account").await.is(401).text();
    assert_eq!(link(&page, "Log in"), "/paste/login?next=%2Faccount");
    assert_eq!(link(&send("https://example.org/other").await.is(401).text(), "Log in"), "/paste/login");
}
