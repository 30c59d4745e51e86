use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use spillway_domain::accounts::{Role, TableAccess};
use spillway_domain::services::pipeline::{
    ConsumerState, ConsumerStatus, ControlError, HotPaste, PipelineControl, Rejected, Status, TopicStatus,
};
use spillway_domain::services::sql::{Column, Format, Preview, Query, QueryError, QueryService, Table, WireResult};
use spillway_domain::services::sql_wire::WireDescription;
use spillway_domain::stores::log::Topic;
use spillway_domain::time;

use super::{Browser, MARKUP, assert_has, assert_markup_is_text, between};
use crate::app::{TestApp, eventually};

/// Its one result has markup wherever there is text, and these numbers.
struct Results(&'static [Option<&'static str>]);

fn column(is_number: bool) -> Column {
    Column { name: MARKUP.into(), sql_type: MARKUP.into(), is_number }
}

#[async_trait]
impl QueryService for Results {
    async fn query(&self, _: Query, _: Format) -> Result<Bytes, QueryError> {
        Err(QueryError::Busy)
    }

    async fn preview(&self, _: Query, _: usize) -> Result<Preview, QueryError> {
        let rows = self.0.iter().map(|number| vec![Some(MARKUP.to_owned()), number.map(str::to_owned)]).collect();
        Ok(Preview { columns: vec![column(false), column(true)], rows, more: true, ..Preview::default() })
    }

    async fn wire_result(&self, _: Query, _: Vec<bool>) -> Result<WireResult, QueryError> {
        Err(QueryError::Busy)
    }

    async fn describe(&self, _: Query) -> Result<WireDescription, QueryError> {
        Err(QueryError::Busy)
    }

    async fn tables(&self, _: &TableAccess) -> Result<Vec<Table>, QueryError> {
        Ok(vec![Table { name: MARKUP.into(), columns: vec![column(false)] }])
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_stays_text_and_its_chart_takes_any_number() {
    let results = Results(&[Some("-2.5"), Some("7"), None, Some("NaN"), Some("inf")]);
    let app = TestApp::builder().sql(Arc::new(results)).start().await;
    let browser = Browser::logged_in(&app, Role::Analyst).await;
    let address = browser.submit("/sql", &[("query", MARKUP)]).await.is(303).header("location").to_owned();
    let page = browser.page(&address).await;
    assert_markup_is_text(&page);
    assert_has(&page, "The first 5 rows");
    assert_has(&page, "<span>9</span><span>6</span><span>3</span><span>0</span><span>-3</span>");
    let heights: Vec<&str> =
        page.split("<rect class=\"bar").skip(1).map(|bar| between(bar, "height=\"", "\"")).collect();
    assert_eq!(heights, ["208.3", "583.3"]);
    assert_has(&page, "3 values left blank");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_downloads_as_a_file_and_a_bad_one_comes_back_with_its_cause() {
    let app = TestApp::start().await;
    let analyst = Browser::logged_in(&app, Role::Analyst).await;
    let follow = async |form| analyst.get(analyst.submit("/sql", form).await.is(303).header("location")).await;
    let file = follow(&[("query", "SELECT 1"), ("download", "csv")]).await.is(200);
    assert_eq!(file.header("content-disposition"), "attachment; filename=result.csv");
    assert_eq!(file.json()[0]["format"], "text/csv");

    *app.lake.query_error.lock() = Some(QueryError::Invalid(MARKUP.into()));
    let page = follow(&[("query", "SELEKT")]).await.is(400).text();
    assert_has(&page, "SELEKT</textarea>");
    assert_markup_is_text(&page);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_pipeline_page_says_why_an_order_was_refused() {
    let app = TestApp::start().await;
    let page = Browser::logged_in(&app, Role::Admin).await.submit("/pipeline/nope/pause", &[]).await.is(400).text();
    assert_has(&page, "There is no flow <code>nope</code>.");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_sees_a_report_and_dismisses_it_or_is_asked_and_deletes_the_paste() {
    let app = TestApp::start().await;
    let paste = app.paste_as(&app.user("ada", Role::User).await, "title=Notes", "x").await;
    let (admin, user) = (Browser::logged_in(&app, Role::Admin).await, Browser::logged_in(&app, Role::User).await);
    let (report, id) = (paste.link() + "/report", app.row(&paste).await.paste.id.to_string());
    let delete = format!("/reports/{id}/delete");

    Browser::of(&app).submit(&report, &[("reason", MARKUP)]).await.is(200);
    admin.submit("/reports", &[("dismiss", &id)]).await.is(303);
    assert_has(&admin.page("/reports").await, "Nothing is waiting");
    admin.get(&delete).await.is(404);

    Browser::of(&app).submit(&report, &[("reason", MARKUP)]).await.is(200);
    let (list, question) = (admin.page("/reports").await, admin.page(&delete).await);
    assert_has(&list, &format!("href=\"{delete}\""));
    assert_has(&question, "Delete this paste?");
    for page in [list, question] {
        assert_markup_is_text(&page);
        assert_has(&page, "Notes");
        assert_has(&page, "Pasted by ada");
    }
    admin.submit("/reports", &[("remove", &id)]).await.is(400);
    user.get(&delete).await.is(403);
    user.submit(&delete, &[]).await.is(403);
    app.read(&paste).await.is(200);

    admin.submit(&delete, &[]).await.is(303);
    assert_has(&admin.page("/reports").await, "Nothing is waiting");
    app.read(&paste).await.is(404);
}

/// Since this moment, a thousand events a second have met a flow that stores none of them. Each of these sources
/// is busier than the one before.
struct Spike(Instant, &'static [&'static str]);

#[async_trait]
impl PipelineControl for Spike {
    async fn status(&self) -> Result<Status, ControlError> {
        let appended = Some(self.0.elapsed().as_millis() as i64);
        let flow = ConsumerStatus {
            name: "events".into(),
            topic: Topic::Events,
            state: ConsumerState::Running,
            since: None,
            lag: Some(12_345),
            unread_fill: None,
            lag_seconds: Some(8.2),
            // Every record is read and none makes a row.
            stored: appended,
            landed: Some(0),
            is_flooded: true,
            workers: 2,
            queue_bytes: 1,
            queue_records: 1,
            queue_fill: 1.0,
            is_held_back: true,
            pauses: 3,
            rejects: Some(1),
            cause: Some(MARKUP.into()),
            tuning: None,
        };
        let source = |(place, name)| TopicStatus {
            name: Topic::foreign(name).unwrap(),
            partitions: Some(1),
            appended: appended.map(|count| count * place),
        };
        let mut topics = vec![TopicStatus { name: Topic::Events, partitions: Some(1), appended }];
        topics.extend((0..).zip(self.1.iter().copied()).map(source));
        let hot = HotPaste {
            paste_id: 4711,
            key: None,
            reads_per_second: 1000.0,
            size: 5,
            created_at: time::now(),
            owner: Some(MARKUP.into()),
        };
        let problems = vec!["no worker runs `logs`".into(), MARKUP.into()];
        Ok(Status { problems, hottest: vec![hot], topics, consumers: vec![flow], workers: 2, ..Status::default() })
    }

    async fn recent_rejects(&self, _: usize) -> Result<Vec<Rejected>, ControlError> {
        Ok(vec![Rejected { flow: "events".into(), cause: MARKUP.into(), partition: 0, offset: 77 }])
    }

    async fn pause(&self, _: &str) -> Result<(), ControlError> {
        Ok(())
    }

    async fn resume(&self, _: &str) -> Result<(), ControlError> {
        Ok(())
    }

    async fn retune(&self, _: &str, _: &[(String, String)]) -> Result<(), ControlError> {
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_pipeline_page_shows_a_spikes_rate_backlog_rejects_problems_and_hot_paste() {
    let app = TestApp::builder().pipeline(Arc::new(Spike(Instant::now(), &[]))).start().await;
    let admin = Browser::logged_in(&app, Role::Admin).await;
    let page = admin.page("/pipeline").await;
    for figure in [
        "12,345",
        "Stopped by a flood of rejects",
        "8 s behind",
        "Full: holding back",
        "3 pauses",
        ">77<",
        r#"class="rate">–"#,
    ] {
        assert_has(&page, figure);
    }
    assert_has(&page, "No worker runs <code>logs</code>");
    assert_has(between(&page, "Hottest pastes", "</table>"), ">4711<");
    assert_markup_is_text(&page);
    eventually("the page shows the rate", async || admin.page("/pipeline").await.contains(r#"class="rate">1k<"#)).await;
    let page = admin.page("/pipeline").await;
    assert_eq!((page.matches(r#"class="rate">1k<"#).count(), page.matches(r#"class="rate">0<"#).count()), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_pipelines_plots_show_the_busiest_sources_and_count_the_others() {
    let spike = Spike(Instant::now(), &["idle", "b", "c", "d", "busiest"]);
    let app = TestApp::builder().pipeline(Arc::new(spike)).start().await;
    let admin = Browser::logged_in(&app, Role::Admin).await;
    let legend = async || between(&admin.page("/pipeline").await, r#"<ul class="legend">"#, "</ul>").to_owned();
    eventually("the busiest source is plotted", async || legend().await.contains("kafka:busiest")).await;
    assert!(legend().await.contains(">events<") && !legend().await.contains("kafka:idle"));
    assert_has(&admin.page("/pipeline").await, "1 quieter source left out");
}
