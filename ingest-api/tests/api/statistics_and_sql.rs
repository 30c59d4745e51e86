//! The routes that the lake answers.

use serde_json::json;
use spillway_domain::accounts::Role;
use spillway_domain::services::sql::QueryError;
use spillway_domain::services::statistics::{Counts, HourStats, PasteStats, Trend};
use spillway_domain::stores::log::Topic;

use crate::app::{SendExt, TestApp};

#[tokio::test(flavor = "multi_thread")]
async fn statistics_are_for_whoever_may_read_the_paste_and_burn_nothing() {
    let app = TestApp::start().await;
    let (ada, admin) = (app.user("ada", Role::User).await, app.user("root", Role::Admin).await);
    let paste = app.paste_as(&ada, "visibility=private&burn=1", "x").await;
    let (counts, hour) =
        (Counts { reads: 1, impressions: 2, visitors: 3, likes: 4, shares: 5 }, "2031-05-17T09:00:00Z");
    let hours = vec![HourStats { hour: hour.parse().unwrap(), counts }];
    *app.lake.stats.lock() = PasteStats { total: counts, last_accessed: None, hours };

    let stats = || app.get(&format!("{}/stats", paste.api()));
    assert_eq!(
        stats().bearer_auth(&ada).reply().await.is(200).json(),
        json!({"reads": 1, "impressions": 2, "visitors": 3, "likes": 4, "shares": 5, "last_accessed": null,
            "hours": [{"hour": hour, "reads": 1, "impressions": 2, "visitors": 3, "likes": 4, "shares": 5}]})
    );
    stats().reply().await.refuses(404, "no such paste");
    stats().bearer_auth(&admin).reply().await.refuses(404, "no such paste");
    app.get(&paste.raw()).bearer_auth(&ada).reply().await.is(200);
    stats().bearer_auth(&ada).reply().await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_pastes_that_are_public_and_alive_trend_and_each_makes_an_impression() {
    let mut app = TestApp::start().await;
    let ada = app.user("ada", Role::User).await;
    let mut pastes = Vec::new();
    for options in ["private", "unlisted", "public&burn=1", "public", "public", "public"] {
        let paste = app.paste_as(&ada, &format!("visibility={options}"), "x").await;
        let trend = Trend { paste_id: app.row(&paste).await.paste.id, reads: 100 - pastes.len() as i64 };
        app.lake.trends.lock().push(trend);
        pastes.push(paste);
    }
    app.lake.trends.lock().extend([-1, 999_999].map(|paste_id| Trend { paste_id, reads: 1 }));
    app.delete(&pastes[3]).bearer_auth(&ada).reply().await.is(204);

    for (query, shown) in [("", vec![(4, 96), (5, 95)]), ("?limit=1", vec![(4, 96)])] {
        let reply = app.get(&format!("/api/v1/trending{query}")).bearer_auth(&ada).reply().await.is(200).json();
        let items: Vec<_> =
            reply["items"].as_array().unwrap().iter().map(|it| json!([it["key"], it["reads"]])).collect();
        assert_eq!(items, shown.iter().map(|&(n, reads)| json!([pastes[n].key, reads])).collect::<Vec<_>>());
    }
    for query in ["limit=0", "limit=51", "limit=x", "cursor=1"] {
        app.get(&format!("/api/v1/trending?{query}")).reply().await.refuses(400, "`limit`");
    }
    app.stop().await;
    assert_eq!(app.rows(Topic::Events).await.iter().filter(|event| event["kind"] == "impression").count(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_querys_result_comes_in_the_format_that_accept_prefers() {
    let app = TestApp::start().await;
    let ada = app.user("ada", Role::Analyst).await;
    let query = || app.post("/api/v1/sql").bearer_auth(&ada).json(&json!({"query": "SELECT 1"}));
    let rows = query().reply().await.is(200).json();
    assert_eq!(rows, json!({"rows": [{"query": "SELECT 1", "format": "application/json"}]}));
    for (accept, format) in [
        ("text/csv", "text/csv"),
        ("text/*", "text/csv"),
        ("application/json;q=0.5, application/vnd.apache.parquet", "application/vnd.apache.parquet"),
        ("image/png, application/vnd.apache.arrow.stream;q=0.1", "application/vnd.apache.arrow.stream"),
        ("text/html, */*;q=0.8", "application/json"),
    ] {
        let reply = query().header("accept", accept).reply().await.is(200);
        assert!(reply.header("content-type").starts_with(format) && reply.text().contains(format), "{accept}");
    }
    query().header("accept", "image/png, text/csv;q=0").reply().await.refuses(406, "`text/csv`");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_that_fails_gets_a_status_that_says_what_to_do() {
    let app = TestApp::start().await;
    let ada = app.user("ada", Role::Analyst).await;
    let post = |body| app.post("/api/v1/sql").bearer_auth(&ada).body(body).reply();
    post("SELECT 1").await.refuses(400, "not the JSON");
    post(r#"{"sql": "SELECT 1"}"#).await.refuses(400, "`sql`");
    for (error, status, cause) in [
        (QueryError::Invalid("no column `x`".into()), 400, "no column `x`"),
        (QueryError::OverLimit("over `sql.memory`".into()), 422, "`sql.memory`"),
        (QueryError::Busy, 429, "`sql.concurrency`"),
        (QueryError::Unavailable("internal.example is down".into()), 503, "the lake is unavailable"),
    ] {
        *app.lake.query_error.lock() = Some(error);
        assert!(!post(r#"{"query": "SELECT x"}"#).await.refuses(status, cause).text().contains("internal.example"));
    }
}
