use reqwest::Method;
use spillway_domain::accounts::Role;
use spillway_domain::services::sql::QueryError;
use spillway_domain::services::statistics::Trend;
use spillway_domain::stores::log::Topic;

use super::{Browser, between};
use crate::app::TestApp;

#[tokio::test(flavor = "multi_thread")]
async fn every_page_and_get_route_answers_head_which_makes_no_event() {
    let mut app = TestApp::with(|settings| settings.auth.sign_up = true).await;
    let paste = app.paste("visibility=public", "x").await;
    let paste_id = app.row(&paste).await.paste.id;
    app.lake.trends.lock().push(Trend { paste_id, reads: 1 });
    let admin = Browser::logged_in(&app, Role::Admin).await;
    let pages = "/ /new /public /trending /mine /login /signup /account /reports /sql /pipeline /robots.txt \
                 /favicon.ico /assets/spillway.js /api/v1/public /api/v1/trending /api/v1/pastes /api/v1/account \
                 /api/v1/keys /api/v1/admin/reports /api/v1/openapi.json";
    let of_the_paste = ["", "/fork", "/download", "/qr", "/stats", "/report", "/delete"].map(|it| paste.link() + it);
    for route in pages.split(' ').chain(of_the_paste.iter().map(String::as_str)) {
        let reply = admin.send(app.request(Method::HEAD, route)).await;
        assert_eq!((reply.status, reply.body.len()), (200, 0), "{route}");
    }
    app.stop().await;
    assert_eq!(app.records(Topic::Events).await.len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn head_burns_nothing_even_with_a_ticket() {
    let app = TestApp::start().await;
    let (paste, browser) = (app.paste("burn=1", "secret").await, Browser::of(&app));
    let opening = browser.submit(&(paste.link() + "/burn"), &[("without_scripts", "true")]).await.is(200).text();
    let with_ticket = format!("/burn?ticket={}", between(&opening, "ticket=", "\""));
    for page in [&with_ticket, "/download", "/fork"] {
        browser.send(app.request(Method::HEAD, &(paste.link() + page))).await.is(303);
    }
    assert!(browser.page(&(paste.link() + &with_ticket)).await.contains("secret"));
}

#[tokio::test(flavor = "multi_thread")]
async fn head_runs_no_query() {
    let app = TestApp::start().await;
    *app.lake.query_error.lock() = Some(QueryError::Busy);
    let analyst = Browser::logged_in(&app, Role::Analyst).await;
    for route in ["/sql?query=SELECT+1", "/sql?query=SELECT+1&download=csv"] {
        analyst.send(app.request(Method::HEAD, route)).await.is(200);
        assert!(analyst.get(route).await.status >= 400);
    }
}
