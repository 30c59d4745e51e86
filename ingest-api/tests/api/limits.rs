//! The tests' rates are earned back over days, so that a slow machine earns nothing.

use reqwest::{Method, RequestBuilder};
use serde_json::json;
use spillway_domain::accounts::Role;
use spillway_domain::settings::{Limits, Rate};

use crate::app::{Reply, SendExt, TestApp, eventually};
use crate::faults::Fault;

const TWO: Rate = Rate::new(2, 2 * DAY);
const DAY: u64 = 24 * 60 * 60;

/// It believes what the tests, on loopback, say of the client's address.
async fn limited(configure: impl FnOnce(&mut Limits)) -> TestApp {
    TestApp::with(|settings| {
        settings.trusted_proxies = vec!["127.0.0.1/32".parse().unwrap(), "10.0.0.0/8".parse().unwrap()];
        (settings.limits.enabled, settings.auth.sign_up) = (true, true);
        configure(&mut settings.limits);
    })
    .await
}

async fn from(address: &str, request: RequestBuilder) -> Reply {
    request.header("x-forwarded-for", address).reply().await
}

async fn upload(app: &TestApp, address: &str) -> u16 {
    from(address, app.post("/").body("x")).await.status
}

#[tokio::test(flavor = "multi_thread")]
async fn anonymous_uploads_are_limited_for_each_address_over_all_routes() {
    assert_eq!(Limits::default().anonymous_uploads, Rate::new(60, 60));
    let app = limited(|limits| limits.anonymous_uploads = TWO).await;
    let paste = app.paste("", "x").await;
    app.request(Method::PUT, "/notes.txt").body("x").reply().await.is(201);
    let refusal = app.post("/api/v1/pastes").json(&json!({"text": "x"})).reply().await.refuses(429, "2 in 2d");
    assert!((DAY - 600..=DAY).contains(&refusal.header("retry-after").parse().unwrap()));
    app.post("/documents").body("x").reply().await.is(429);
    app.post("/api/api_post.php").form(&[("api_option", "paste"), ("api_paste_code", "x")]).reply().await.is(429);
    assert_eq!(app.faults.calls("index.insert"), 2);

    assert_eq!(upload(&app, "192.0.2.1").await, 201);
    app.paste_as(&app.user("ada", Role::User).await, "", "x").await;
    app.read(&paste).await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_users_limits_follow_them_across_addresses_and_credentials() {
    let app = limited(|limits| (limits.uploads, limits.batches, limits.queries) = (TWO, TWO, TWO)).await;
    let (ada, bo) = (app.user("ada", Role::Admin).await, app.user("bo", Role::Admin).await);
    let cookie = app.log_in("ada", Role::Admin).await;
    for (path, body, success) in [
        ("/api/v1/pastes", json!({"text": "x"}), 201),
        ("/api/v1/events", json!({"kind": "like"}), 202),
        ("/api/v1/sql", json!({"query": "SELECT 1"}), 200),
    ] {
        let post = || app.post(path).json(&body);
        from("192.0.2.1", post().bearer_auth(&ada)).await.is(success);
        from("192.0.2.2", post().header("cookie", &cookie).header("sec-fetch-site", "same-origin")).await.is(success);
        from("192.0.2.3", post().bearer_auth(&ada)).await.refuses(429, "too many");
        from("192.0.2.3", post().bearer_auth(&bo)).await.is(success);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn logins_sign_ups_and_reports_are_limited_for_each_address() {
    let app = limited(|limits| (limits.logins, limits.sign_ups, limits.reports) = (TWO, TWO, TWO)).await;
    app.user("ada", Role::User).await;
    let credentials = json!({"name": "ada", "password": "correct horse"});
    for (path, body, usual) in [
        ("/api/v1/login".to_owned(), &credentials, 401),
        ("/api/v1/users".to_owned(), &credentials, 409),
        (format!("{}/reports", app.paste("", "x").await.api()), &json!({"reason": "spam"}), 204),
    ] {
        for (address, status) in [("192.0.2.1", usual), ("192.0.2.1", usual), ("192.0.2.1", 429), ("192.0.2.2", usual)]
        {
            from(address, app.post(&path).json(body)).await.is(status);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn guesses_at_one_password_are_limited_over_all_addresses() {
    let app = limited(|limits| limits.password_tries = TWO).await;
    for (n, (name, status)) in [("ada", 401), ("Ada", 401), ("ADA", 429), ("bo", 401)].into_iter().enumerate() {
        let guess = app.post("/api/v1/login").json(&json!({"name": name, "password": "guess"}));
        from(&format!("192.0.2.{n}"), guess).await.is(status);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_address_that_is_out_of_misses_cannot_tell_a_hit_from_a_miss_on_any_route() {
    let app = limited(|limits| limits.misses = TWO).await;
    let (paste, ada) = (app.paste("", "x").await, app.user("ada", Role::User).await);
    for (key, status) in
        [(&*paste.key, 200), ("AAAAAAA", 404), ("favicon.ico", 404), (&*paste.key, 200), ("AAAAAAB", 404)]
    {
        app.get(&format!("/raw/{key}")).reply().await.is(status);
    }
    let looks = app.faults.calls("index.find");
    for route in [
        "GET /raw/KEY",
        "HEAD /raw/KEY",
        "GET /KEY",
        "GET /documents/KEY",
        "GET /api/v1/pastes/KEY",
        "GET /api/v1/pastes/KEY/stats",
        "POST /api/v1/pastes/KEY/reports",
        "DELETE /api/v1/pastes/KEY",
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        let ask = async |key: &str| {
            let request = app.request(method.parse().unwrap(), &path.replace("KEY", key)).header("x-token", "wrong");
            let request = if method == "POST" { request.json(&json!({"reason": "spam"})) } else { request };
            request.reply().await.is(429).text()
        };
        assert_eq!(ask(&paste.key).await, ask("AAAAAAC").await, "{route}");
    }
    app.get(&paste.raw()).bearer_auth(ada).reply().await.is(429);
    assert_eq!(app.faults.calls("index.find"), looks);
    from("192.0.2.1", app.get(&paste.raw())).await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guess_that_was_in_flight_when_the_misses_ran_out_is_refused_too() {
    let app = limited(|limits| limits.misses = TWO).await;
    let paste = app.paste("", "x").await;
    app.faults.set("index.find", Fault::AnswerHeld);
    let (hit, ()) = tokio::join!(app.read(&paste), async {
        app.faults.wait_for_calls("index.find", 1).await;
        app.faults.clear("index.find");
        for key in ["AAAAAAA", "AAAAAAB"] {
            app.get(&format!("/raw/{key}")).reply().await.is(404);
        }
        app.faults.clear_all();
    });
    hit.is(429);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_allowance_is_earned_back() {
    let app = limited(|limits| limits.misses = Rate::new(1, 1)).await;
    let paste = app.paste("", "x").await;
    eventually("the misses ran out", async || app.get("/raw/AAAAAAA").reply().await.status == 429).await;
    eventually("reading worked again", async || app.read(&paste).await.status == 200).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_client_is_one_client_however_its_address_is_written() {
    let app = limited(|limits| limits.anonymous_uploads = Rate::new(1, DAY)).await;
    for (address, status) in [
        ("2001:db8:0:1::1", 201),
        ("2001:db8:0:1:ffff::2", 429),
        ("[2001:db8:0:1::3]:4711", 429),
        ("2001:db8:0:2::1", 201),
        ("192.0.2.1", 201),
        ("::ffff:192.0.2.1", 429),
        ("192.0.2.1:4711, 10.1.2.3", 429),
        ("198.51.100.7, 192.0.2.1", 429),
        ("nonsense, 192.0.2.1", 429),
    ] {
        assert_eq!(upload(&app, address).await, status, "{address}");
    }
    from("192.0.2.1", app.post("/").body("x").header("x-forwarded-for", "198.51.100.8")).await.is(429);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_trusted_proxy_may_name_the_client() {
    let app = TestApp::with(|it| (it.limits.enabled, it.limits.anonymous_uploads) = (true, TWO)).await;
    for (address, status) in [("192.0.2.1", 201), ("192.0.2.2", 201), ("192.0.2.3", 429)] {
        assert_eq!(upload(&app, address).await, status);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_remembers_only_so_many_clients() {
    let app = limited(|limits| (limits.misses, limits.max_clients) = (Rate::new(1, DAY), 8.try_into().unwrap())).await;
    let miss = async |address: &str| from(address, app.get("/raw/AAAAAAA")).await.status;
    assert_eq!((miss("192.0.2.1").await, miss("192.0.2.1").await), (404, 429));
    for n in 0..200 {
        assert_eq!(miss(&format!("198.51.100.{n}")).await, 404);
    }
    assert_eq!(miss("192.0.2.1").await, 404);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_setting_turns_off_the_rate_limits_but_not_the_size_limits() {
    let app = limited(|limits| (limits.enabled, limits.anonymous_uploads, limits.misses) = (false, TWO, TWO)).await;
    for _ in 0..3 {
        app.paste("", "x").await;
        app.get("/raw/AAAAAAA").reply().await.is(404);
    }
    app.post("/").body(vec![b'x'; (1 << 20) + 1]).reply().await.is(413);
}

#[test]
fn a_rate_is_read_as_people_write_it_and_as_it_is_shown() {
    let read = |text: &str| text.parse::<Rate>();
    for (text, count, seconds) in [("60/min", 60, 60), ("5 / 10s", 5, 10), ("20/h", 20, 3600), ("1/day", 1, DAY)] {
        assert_eq!(read(text), Ok(Rate::new(count, seconds)));
        assert_eq!(read(&Rate::new(count, seconds).to_string()), read(text));
    }
    for text in ["60", "0/min", "-1/min", "1/0s", "1/", "1/2y", "1/fortnight"] {
        assert!(read(text).unwrap_err().0.contains("`60/min`"), "{text}");
    }
}
