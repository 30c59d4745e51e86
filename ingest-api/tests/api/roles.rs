//! Walks the table of who may use which route, as the manual has it.

use std::collections::BTreeSet;

use reqwest::RequestBuilder;
use serde_json::json;
use spillway_domain::accounts::{Password, Role, find_user, set_password};
use spillway_domain::settings::Settings;
use spillway_domain::time::Period;
use spillway_ingest_api::NodeRole;

use crate::app::{SendExt, TestApp};

const MANUAL: &str = include_str!("../../../docs/accounts.md");
const HEADER: &str = "| Route | anyone | `user` | `producer` | `analyst` | `admin` | Read node |";
const PASSWORD: &str = "correct horse";

struct Row {
    route: &'static str,
    anyone: &'static str,
    roles: [&'static str; 4],
    read_node: &'static str,
}

fn table() -> Vec<Row> {
    let lines = MANUAL.lines().skip_while(|line| *line != HEADER).skip(2).take_while(|line| !line.is_empty());
    let row = |line: &'static str| {
        let cells: Vec<_> = line.trim_matches('|').split('|').map(|cell| cell.trim().trim_matches('`')).collect();
        let [route, anyone, user, producer, analyst, admin, read_node] = cells[..] else { panic!("{line}") };
        Row { route, anyone, roles: [user, producer, analyst, admin], read_node }
    };
    let rows: Vec<Row> = lines.map(row).collect();
    assert!(!rows.is_empty(), "the manual has no table under {HEADER}");
    rows
}

/// Each cell gets a user of its own, since some routes change their caller.
struct TestUser {
    name: String,
    api_key: String,
}

impl TestUser {
    async fn new(app: &TestApp, role: Role) -> Self {
        let name = format!("{}-{:08x}", role.name(), rand::random::<u32>());
        Self { api_key: app.user(&name, role).await, name }
    }
}

/// A request that succeeds for whoever may make it. Any paste that it names is `owner`'s, and any API key `caller`'s.
async fn valid_request(app: &TestApp, route: &str, caller: &TestUser, owner: &TestUser) -> RequestBuilder {
    let (method, pattern) = route.split_once(' ').unwrap();
    let mut path = pattern.replace("{name}", &owner.name);
    if path.contains("{key}") || path.contains("{paste_id}") {
        let paste = app.paste_as(&owner.api_key, &format!("title={}", owner.name), "text").await;
        if path.contains("reports/") {
            let report = app.post(&format!("{}/reports", paste.api())).bearer_auth(&owner.api_key);
            report.json(&json!({"reason": "spam"})).reply().await.is(204);
        }
        path = path.replace("{key}", &paste.key).replace("{paste_id}", &app.row(&paste).await.paste.id.to_string());
    }
    if path.contains("{id}") {
        let user = find_user(&*app.stores.index, &caller.name.parse().unwrap()).await.unwrap().unwrap();
        path = path.replace("{id}", &user.keys[0].id);
    }
    let request = app.request(method.parse().unwrap(), &path);
    match route {
        "POST /" | "PUT /{name}" | "POST /documents" => request.body("text"),
        "POST /{key}" => request.form(&[("delete", "")]),
        "POST /api/api_post.php" => request.form(&[("api_option", "paste"), ("api_paste_code", "text")]),
        "POST /api/v1/pastes" | "PUT /api/v1/pastes/{key}" => request.json(&json!({"text": "text"})),
        "POST /api/v1/pastes/{key}/reports" => request.json(&json!({"reason": "spam"})),
        "POST /api/v1/events" => request.json(&json!({"kind": "like"})),
        "POST /api/v1/logs" => request.json(&json!({"message": "text"})),
        "POST /v1/logs" => request.json(&json!({"resourceLogs": []})),
        "POST /api/v1/sql" => request.json(&json!({"query": "SELECT 1"})),
        "POST /api/v1/users" => request.json(&json!({"name": format!("{}-2", caller.name), "password": PASSWORD})),
        "POST /api/v1/login" => request.json(&json!({"name": "ada", "password": PASSWORD})),
        "PUT /api/v1/account/password" => request.json(&json!({"new": PASSWORD})),
        "POST /api/v1/keys" => request.json(&json!({})),
        _ => request,
    }
}

async fn install() -> (TestApp, TestUser) {
    install_with(|settings| settings.auth.sign_up = true).await
}

async fn install_with(configure: impl FnOnce(&mut Settings)) -> (TestApp, TestUser) {
    let app = TestApp::with(configure).await;
    app.user("ada", Role::User).await;
    let hash = PASSWORD.parse::<Password>().unwrap().hash();
    set_password(&*app.stores.index, &"ada".parse().unwrap(), hash).await.unwrap();
    let stranger = TestUser::new(&app, Role::User).await;
    (app, stranger)
}

async fn expect(request: RequestBuilder, cell: &str, refusal: u16, what: String) {
    let reply = request.reply().await;
    let is_right = match cell {
        "yes" => (200..300).contains(&reply.status),
        "no" => reply.status == refusal,
        other => panic!("{what}: the table says {other:?}"),
    };
    assert!(is_right, "{what}: the table says {cell}, and the reply is {} {:.200}", reply.status, reply.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_role_may_use_the_routes_that_the_manual_says_by_key_and_by_session() {
    let (app, stranger) = install().await;
    for Row { route, anyone, roles, .. } in table() {
        let nobody = TestUser::new(&app, Role::User).await;
        expect(valid_request(&app, route, &nobody, &stranger).await, anyone, 401, format!("{route} by anyone")).await;

        for ((role, cell), by_session) in Role::ALL.into_iter().zip(roles).flat_map(|it| [(it, false), (it, true)]) {
            let caller = TestUser::new(&app, role).await;
            let tries = if cell == "own" { vec![(&stranger, "no"), (&caller, "yes")] } else { vec![(&stranger, cell)] };
            for (owner, cell) in tries {
                let request = valid_request(&app, route, &caller, owner).await;
                let request = if by_session {
                    let cookie = app.log_in(&caller.name, role).await;
                    request.header("cookie", cookie).header("sec-fetch-site", "same-origin")
                } else {
                    request.bearer_auth(&caller.api_key)
                };
                expect(request, cell, 403, format!("{route} by {} (login: {by_session})", role.name())).await;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_required_login_closes_every_route_to_the_anonymous_but_those_that_show_no_paste() {
    let open = ["GET /", "POST /api/v1/login", "POST /api/v1/logout", "GET /api/v1/openapi.json"];
    let open = Vec::from_iter(open.into_iter().chain(["GET /healthz", "GET /readyz"]));
    let (app, stranger) = install_with(|settings| settings.auth.require_login = true).await;
    for Row { route, anyone, .. } in table() {
        let (cell, refusal) = match route {
            "POST /api/v1/users" => ("no", 403),
            "POST /api/api_post.php" => ("no", 422),
            _ => (if open.contains(&route) { "yes" } else { "no" }, 401),
        };
        let user = TestUser::new(&app, Role::User).await;
        expect(valid_request(&app, route, &user, &stranger).await, cell, refusal, format!("{route} by anyone")).await;
        if anyone == "yes" && route != "POST /api/v1/users" {
            let request = valid_request(&app, route, &user, &stranger).await.bearer_auth(&user.api_key);
            expect(request, "yes", 0, format!("{route} by a user")).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_required_login_sends_a_browser_to_log_in_burns_nothing_and_lets_no_proxy_keep_a_paste() {
    let (app, owner) = install_with(|settings| {
        (settings.auth.require_login, settings.api.proxy_cache) = (true, Some(Period::seconds(5)));
    })
    .await;
    let public = app.paste_as(&owner.api_key, "visibility=public", "text").await;
    let read = app.get(&public.raw()).bearer_auth(&owner.api_key).reply().await.is(200);
    assert_eq!(read.header("cache-control"), "private, no-cache");
    app.get(&public.raw()).header("if-none-match", read.header("etag")).reply().await.is(401);
    app.request(reqwest::Method::HEAD, &public.raw()).reply().await.is(401);
    app.get(&public.raw()).header("cookie", "spillway_login=ended").reply().await.is(401);
    app.get("/raw/AAAAAAA").reply().await.refuses(401, "needs a login");

    let burning = app.paste_as(&owner.api_key, "burn=true", "text").await;
    let pages = ["", "/burn", "/fork", "/download", "/stats", "/report", "/delete"].map(|it| burning.link() + it);
    for route in pages.into_iter().chain([burning.raw(), "/public".into(), "/trending".into(), "/".into()]) {
        let reply = app.get(&route).header("accept", "text/html").reply().await.is(303);
        assert!(reply.header("location").starts_with("/login"), "{route}");
    }
    app.post(&(burning.link() + "/burn")).form(&[("", "")]).reply().await.is(401);
    app.get(&burning.raw()).bearer_auth(&owner.api_key).reply().await.is(200);

    app.get("/login").header("accept", "text/html").reply().await.is(200);
    app.get("/assets/spillway.css").reply().await.is(200);
    app.post("/login").form(&[("name", "ada"), ("password", PASSWORD)]).reply().await.is(303);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_node_takes_the_routes_that_the_manual_says() {
    let (app, stranger) = install().await;
    let (reader, admin) = (app.sibling(NodeRole::Read), TestUser::new(&app, Role::Admin).await);
    for Row { route, read_node, .. } in table() {
        let (client, request) = valid_request(&app, route, &admin, &stranger).await.build_split();
        let mut request = request.unwrap();
        request.url_mut().set_port(Some(reader.address.port())).unwrap();
        let request = RequestBuilder::from_parts(client, request).bearer_auth(&admin.api_key);
        expect(request, read_node, 405, format!("{route} on a read node")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_manual_has_every_route_of_the_description_and_that_has_every_json_route() {
    let description = TestApp::start().await.get("/api/v1/openapi.json").reply().await.is(200).json();
    let mut described = BTreeSet::new();
    for (path, operations) in description["paths"].as_object().unwrap() {
        let methods = operations.as_object().unwrap().keys().filter(|member| *member != "parameters");
        described.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    let listed: BTreeSet<String> = table().iter().map(|row| row.route.to_owned()).collect();
    assert_eq!(described.difference(&listed).next(), None, "it is missing from docs/accounts.md");
    assert_eq!(listed.difference(&described).find(|route| route.contains("/api/v1/")), None, "it is not described");
}
