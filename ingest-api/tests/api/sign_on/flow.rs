//! The way to the provider and back, and what is refused on it.

use serde_json::json;
use spillway_domain::settings::Rate;
use spillway_domain::time;
use spillway_ingest_api::NodeRole;

use super::fake_provider::{Signer, new_key};
use super::{Browser, Site, ada, says};
use crate::app::{SendExt, TestApp};

#[tokio::test(flavor = "multi_thread")]
async fn a_login_begins_on_one_read_node_ends_on_another_and_holds_on_all() {
    let site = Site::with(|settings| settings.public_url = Some("https://example.org/paste".into())).await;
    let ([first, second], mut browser) = ([(); 2].map(|()| site.app.sibling(NodeRole::Read)), Browser::default());
    let page = browser.send(first.get("/login?next=%2Fmine")).await.is(200).text();
    assert!(page.contains(r#"href="https://example.org/paste/login/oidc?next=%2Fmine""#), "{page}");

    let sent = browser.send(first.get("/login/oidc?next=%2Fmine")).await.is(303);
    assert!(
        sent.header("location").contains("redirect_uri=https%3A%2F%2Fexample.org%2Fpaste%2Flogin%2Foidc%2Fcallback")
    );
    assert!(!sent.header("location").contains("mine"), "the provider must not learn the destination");
    for part in ["__Host-", "HttpOnly", "SameSite=Lax", "Secure", "Max-Age=900"] {
        assert!(sent.header("set-cookie").contains(part), "{part}");
    }
    let back = site.provider.authorize(sent.header("location"), &ada(json!({})));
    let arrived = browser.send(second.get(&back)).await.is(303);
    assert_eq!(arrived.header("location"), "/paste/mine");
    assert!(arrived.header("set-cookie").contains("Max-Age=43200"));
    assert_eq!(browser.cookies.len(), 1, "only the session's cookie stays");
    for node in [&first, &site.app] {
        assert_eq!(browser.send(node.get("/api/v1/account")).await.is(200).json()["name"], "ada");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_tab_keeps_its_own_destination_and_none_leads_off_the_site() {
    let (site, mut browser) = (Site::start().await, Browser::default());
    let mut tabs = Vec::new();
    for next in ["/replaced", "/public", "/-AAAAAA?a=b", "//example.org", "https://example.org"] {
        tabs.push(site.begin(&mut browser, next, &ada(json!({}))).await);
    }
    says(browser.send(site.app.get(&tabs[0])).await, 400, "no such login");
    for (back, expected) in tabs[1..].iter().zip(["/public", "/-AAAAAA?a=b", "/", "/"]) {
        assert_eq!(browser.send(site.app.get(back)).await.is(303).header("location"), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_counts_only_in_the_browser_that_asked_and_only_once() {
    let site = Site::start().await;
    let (mut browser, mut other) = (Browser::default(), Browser::default());
    let back = site.begin(&mut browser, "/", &ada(json!({}))).await;
    let others = site.begin(&mut other, "/", &ada(json!({"sub": "2"}))).await;
    let (code, _) = back.split_once("&state=").unwrap();

    says(Browser::default().send(site.app.get(&back)).await, 400, "no such login");
    says(other.send(site.app.get(&back)).await, 400, "no such login");
    for wrong in [code.to_owned(), format!("{code}&state="), format!("{back}x")] {
        says(browser.send(site.app.get(&wrong)).await, 400, "no such login");
    }
    says(browser.send(site.app.get(&format!("{back}&state=x"))).await, 400, "repeats a parameter");
    let mut altered = browser.clone();
    altered.cookies.values_mut().for_each(|value| value.replace_range(..8, "AAAAAAAA"));
    says(altered.send(site.app.get(&back)).await, 400, "no such login");
    // PKCE: another browser's code is of no use with one's own state.
    let swapped =
        format!("{}&state={}", others.split_once("&state=").unwrap().0, back.split_once("&state=").unwrap().1);
    says(browser.clone().send(site.app.get(&swapped)).await, 403, "lapsed or been used");
    assert!(site.names().await.is_empty());

    let mut copy = browser.clone();
    browser.send(site.app.get(&back)).await.is(303);
    says(browser.send(site.app.get(&back)).await, 400, "no such login");
    says(copy.send(site.app.get(&back)).await, 403, "lapsed or been used");
    assert!(copy.cookies.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_that_is_a_refusal_has_no_code_or_names_another_issuer_logs_nobody_in() {
    let site = Site::start().await;
    for (old, new, status, cause) in [
        ("code=", "error=access_denied<b>&x=", 403, "<code>access_denied&lt;b&gt;</code>"),
        ("code=", "x=", 400, "has no code"),
        ("code=", "iss=https://id.example.org&code=", 403, "another issuer"),
    ] {
        let mut browser = Browser::default();
        let back = site.begin(&mut browser, "/", &ada(json!({}))).await.replace(old, new);
        says(browser.send(site.app.get(&back)).await, status, cause);
    }
    assert!(!site.provider.state.lock().paths_asked.contains(&"/token".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_id_token_must_be_from_our_issuer_for_this_client_and_this_login_and_current() {
    let site = Site::start().await;
    for (changes, cause) in [
        (json!({"nonce": "another"}), "is for another login"),
        (json!({"nonce": null}), "is for another login"),
        (json!({"aud": "another"}), "is for another client"),
        (json!({"aud": ["spillway", "another"]}), "is for another client"),
        (json!({"aud": ["spillway", "another"], "azp": "another"}), "is for another client"),
        (json!({"azp": "another"}), "is for another client"),
        (json!({"iss": "https://id.example.org"}), "is from another issuer"),
        (json!({"exp": time::now().as_second() - 1}), "has expired"),
        (json!({"exp": null}), "cannot be read"),
        (json!({"sub": null}), "cannot be read"),
        (json!({"sub": ""}), "names nobody"),
    ] {
        site.refuses(&ada(changes), 403, cause).await;
    }
    assert!(site.names().await.is_empty());
    site.log_in(&ada(json!({"aud": ["spillway", "another"], "azp": "spillway"}))).await;
    // Some providers spell these two so, against the standard.
    site.log_in(&ada(json!({"updated_at": "2031-05-17T09:41:07.123Z", "email_verified": "true"}))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_id_token_must_be_signed_by_a_key_that_the_provider_publishes_now() {
    let (site, claims) = (Site::start().await, ada(json!({})));
    site.log_in(&claims).await;
    let (first, second) = (site.provider.state.lock().published_key.clone(), new_key("second"));
    site.provider.state.lock().published_key = second.clone();
    for signer in [Signer::Nobody, Signer::ClientSecret, Signer::Key(new_key("second")), Signer::Key(first)] {
        site.provider.state.lock().signer = signer;
        site.refuses(&claims, 403, "is not signed by one of its keys").await;
    }
    site.provider.state.lock().signer = Signer::Key(second);
    site.log_in(&claims).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_proves_itself_in_a_way_that_the_provider_takes() {
    for method in ["client_secret_basic", "client_secret_post", "none"] {
        let site = Site::with(|settings| _ = settings.oidc.client_secret.take_if(|_| method == "none")).await;
        site.provider.state.lock().metadata["token_endpoint_auth_methods_supported"] = json!([method]);
        site.log_in(&ada(json!({}))).await;
        assert_eq!(site.provider.state.lock().client_proof, method);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn logins_are_limited_for_each_address() {
    let site = Site::with(|it| (it.limits.enabled, it.limits.sign_ons) = (true, Rate::new(3, 3600))).await;
    site.log_in(&ada(json!({}))).await;
    site.refuses(&ada(json!({})), 429, "").await;
    Browser::default().send(site.app.get("/login/oidc")).await.is(429);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_an_issuer_there_is_no_single_sign_on() {
    let app = TestApp::start().await;
    assert!(!app.get("/login").reply().await.is(200).text().contains("oidc"));
    for route in ["/login/oidc", "/login/oidc/callback?code=a&state=b"] {
        app.get(route).reply().await.refuses(404, "no single sign-on");
    }
}
