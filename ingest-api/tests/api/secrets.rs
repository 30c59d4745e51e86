//! What a guess, a join, a link preview or a sibling subdomain can get at.

use serde_json::{Value, json};
use spillway_domain::accounts::{Role, set_disabled};
use spillway_domain::stores::log::Topic;
use tokio::io::AsyncWriteExt;

use crate::app::{SendExt, TestApp, until_closed};

#[tokio::test(flavor = "multi_thread")]
async fn only_a_public_paste_has_a_short_key_and_nothing_but_its_long_key_finds_another() {
    let app = TestApp::start().await;
    let ada = app.user("ada", Role::Admin).await;
    for (options, length) in [("visibility=public", 7), ("", 22), ("burn=1", 22), ("visibility=private", 22)] {
        let paste = app.paste_as(&ada, options, "text").await;
        assert_eq!(paste.key.len(), length, "{options}");
        let own_key = app.row(&paste).await.paste.key.to_string();
        let parts = (0..=length - 7).map(|start| &paste.key[start..start + 7]).chain([&*own_key, &paste.key[1..]]);
        for part in parts.filter(|part| *part != paste.key) {
            for route in ["/§", "/raw/§", "/documents/§", "/api/v1/pastes/§/stats", "/§/download"] {
                app.get(&route.replace('§', part)).bearer_auth(&ada).reply().await.is(404);
            }
            app.request(reqwest::Method::DELETE, &format!("/api/v1/pastes/{part}"))
                .bearer_auth(&ada)
                .reply()
                .await
                .is(404);
        }
        assert_eq!(app.get(&paste.api()).bearer_auth(&ada).reply().await.is(200).json()["key"], paste.key);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_producer_gets_the_same_reply_for_a_real_key_and_for_a_guess() {
    let app = TestApp::start().await;
    let producer = app.user("app", Role::Producer).await;
    let (public, unlisted) = (app.paste("visibility=public", "x").await, app.paste("", "x").await);
    for key in [&*public.key, &unlisted.key, "Gu3ss3d", "Gu3ss3dGu3ss3dGu3ss3dA"] {
        let like = json!([{ "kind": "like", "paste": key }]);
        let reply = app.post("/api/v1/events").bearer_auth(&producer).json(&like).reply().await.is(202);
        assert_eq!(reply.json(), json!({ "accepted": 1, "rejected": [] }), "{key}");
    }
    let ids: Vec<Value> = app.rows(Topic::Events).await.iter().map(|event| event["paste_id"].clone()).collect();
    assert_eq!(
        ids,
        [json!(app.row(&public).await.paste.id), json!(app.row(&unlisted).await.paste.id), Value::Null, Value::Null]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn no_column_ties_a_user_or_a_delete_to_what_the_same_browser_read_with_no_session() {
    let mut app = TestApp::start().await;
    let ada = app.user("ada", Role::User).await;
    let (theirs, own) = (app.paste("", "x").await, app.paste_as(&ada, "", "x").await);
    let browser = |request: reqwest::RequestBuilder| {
        request.header("user-agent", "a rare browser").header("referer", "https://rare.example/")
    };
    browser(app.get(&theirs.raw())).reply().await.is(200);
    for _ in 0..2 {
        browser(app.get(&own.raw())).bearer_auth(&ada).reply().await.is(200);
    }
    browser(app.delete(&own)).header("x-token", &own.token).reply().await.is(204);
    app.stop().await;

    let events = app.rows(Topic::Events).await;
    let (anonymous, named): (Vec<_>, Vec<_>) =
        events.iter().partition(|it| it["kind"] == "read" && it["user_id"].is_null());
    assert_eq!((anonymous.len(), named.len()), (1, 3));
    for column in ["visitor", "agent", "referrer_host"] {
        assert!(
            anonymous[0][column].is_string() && named.iter().all(|it| it[column] != anonymous[0][column]),
            "{column}"
        );
    }
    let visitors: Vec<_> = named.iter().filter_map(|event| event["visitor"].as_str()).collect();
    assert!(visitors.len() == 2 && visitors[0] == visitors[1], "a user is still one visitor: {visitors:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_route_burns_a_paste_for_a_browser_or_a_link_preview() {
    let app = TestApp::start().await;
    let paste = app.paste("burn=1", "the secret").await;
    for route in [
        "/§",
        "/raw/§",
        "/raw/§.txt",
        "/share/§",
        "/documents/§",
        "/api/v1/pastes/§",
        "/§/download",
        "/§/fork",
        "/§/burn",
    ] {
        for (header, value) in [
            ("accept", "text/html,*/*"),
            ("sec-purpose", "prefetch"),
            ("purpose", "prefetch"),
            ("sec-fetch-dest", "image"),
            ("user-agent", "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"),
            ("user-agent", "Slackbot-LinkExpanding 1.0"),
            ("user-agent", "facebookexternalhit/1.1"),
            ("user-agent", "WhatsApp/2.23"),
        ] {
            let reply = app.get(&route.replace('§', &paste.key)).header(header, value).reply().await;
            assert!(reply.status != 404 && !reply.text().contains("the secret"), "{route} with {value}");
        }
    }
    assert!(app.get(&paste.raw()).header("accept", "text/html").reply().await.is(200).text().contains("Open and burn"));
    for agent in ["curl/8.5.0", "spillway/0.1.0", "Wget/1.21", "Mozilla/5.0 (Windows NT) WindowsPowerShell/5.1"] {
        let paste = app.paste("burn=1", "the secret").await;
        assert_eq!(app.get(&paste.raw()).header("user-agent", agent).reply().await.is(200).text(), "the secret");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn over_https_only_a_host_cookie_logs_in() {
    let mut names = Vec::new();
    for public_url in ["https://example.org", "https://example.org/a", "https://example.org/b"] {
        let app = TestApp::with(|it| (it.public_url, it.auth.sign_up) = (Some(public_url.into()), true)).await;
        let credentials = json!({ "name": "ada", "password": "a long password" });
        let reply = app.post("/api/v1/users").json(&credentials).reply().await.is(201);
        let parts: Vec<&str> = reply.header("set-cookie").split("; ").collect();
        assert!(parts[0].starts_with("__Host-") && parts.contains(&"Secure") && parts.contains(&"Path=/"), "{parts:?}");

        let (name, token) = parts[0].split_once('=').unwrap();
        for (name, status) in [(name, 200), ("spillway_login", 401), (&name.replacen('_', "%5F", 1), 401)] {
            app.get("/api/v1/account").header("cookie", format!("a=b; {name}={token}")).reply().await.is(status);
        }
        assert!(!names.contains(&name.to_owned()));
        names.push(name.to_owned());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn statistics_say_so_when_a_proxy_that_is_not_trusted_spoils_them() {
    for (trusted, is_spoilt) in [(vec![], true), (vec!["127.0.0.1/32".parse().unwrap()], false)] {
        let app = TestApp::with(|settings| settings.trusted_proxies = trusted).await;
        let paste = app.paste("", "x").await;
        let stats = async || app.get(&format!("{}/stats", paste.api())).reply().await.is(200).text();
        assert!(!stats().await.contains("warning"));
        // What comes before the last entry is the client's own to forge.
        app.get(&paste.raw()).header("x-forwarded-for", "10.0.0.1, 203.0.113.7").reply().await.is(200);
        let page = app.get(&format!("{}/stats", paste.link())).reply().await.is(200).text();
        assert_eq!([stats().await, page].map(|text| text.contains("trusted_proxies")), [is_spoilt; 2]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_upload_does_not_outlast_its_owners_account() {
    let app = TestApp::start().await;
    let ada = app.user("ada", Role::User).await;
    let head = format!(
        "POST / HTTP/1.1\r\nhost: x\r\nconnection: close\r\nauthorization: Bearer {ada}\r\ncontent-length: 2\r\n\r\nx"
    );
    let mut connection = app.connect(&head).await;
    // The rule itself is a time, so this one wait is by the clock.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    set_disabled(&*app.stores.index, &"ada".parse().unwrap(), true).await.unwrap();
    connection.write_all(b"x").await.unwrap();
    assert!(until_closed(connection).await.starts_with("HTTP/1.1 401"));
    app.assert_nothing_stored().await;
}
