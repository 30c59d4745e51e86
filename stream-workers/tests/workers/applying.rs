use serde_json::json;
use spillway_stream_workers::control::apply_flows::Change;
use spillway_stream_workers::flow_catalog::Catalog;

use crate::fixture::{Fixture, event, events, flow};

#[tokio::test(flavor = "multi_thread")]
async fn one_bad_flow_refuses_the_whole_file_by_its_name_and_cause() {
    let fixture = Fixture::new().await;
    let tables = fixture.pipeline.lake.table_names().await.unwrap();
    for (query, cause) in [
        ("SELECT kind, count(*) AS n FROM events GROUP BY kind", "an aggregate keeps state"),
        ("WITH k AS (SELECT max(paste_id) AS m FROM events) SELECT m FROM k", "an aggregate keeps state"),
        ("SELECT row_number() OVER () AS n FROM events", "a window function keeps state"),
        (format!("SELECT 1{} AS n FROM events", " + 1".repeat(10_000)).as_str(), "more than 500 operators"),
        ("SELECT kind FROM events LIMIT 5", "LIMIT or OFFSET keeps state"),
        ("SELECT kind FROM events ORDER BY 1", "ORDER BY keeps state"),
        ("SELECT DISTINCT kind FROM events", "DISTINCT"),
        ("SELECT a.kind FROM events a JOIN events b USING (user_id)", "with itself"),
        ("SELECT kind FROM events WHERE user_id IN (SELECT target FROM events)", "a subquery on `events`"),
        ("SELECT kind FROM events e FULL JOIN (VALUES ('u')) v(u) ON u = user_id", "a join that keeps"),
        ("SELECT kind FROM events UNION ALL SELECT 'x'", "every branch"),
        ("WITH unused AS (SELECT * FROM events) SELECT 1 AS one", "does not come from `events`"),
        ("SELECT now() AS at FROM events", "now() would make a replay differ"),
        ("SELECT kind FROM events WHERE date = current_date", "current_date() would make a replay differ"),
        ("SELECT uuid() AS id FROM events", "uuid() would make a replay differ"),
        ("SELECT kind FROM events TABLESAMPLE BERNOULLI (1)", "random() would make a replay differ"),
        ("SELECT kind FROM events WHERE age(occurred_at) > '1 day'", "would make a replay differ"),
        ("SELECT kind FROM events, generate_series(1, to_unixtime(now()) % 2)", "now() would make a replay differ"),
        ("SELECT key FROM pastes", "cannot read `pastes`"),
        ("SELECT kind FROM events, logs", "exactly one topic"),
        ("SELECT kind FROM events, rejected", "not an imported table"),
        ("SELECT kind FROM events, regions", "no table `regions`"),
        ("SELECT nothing FROM events", "No field named nothing"),
        ("SELECT kind FROM events WHERE kind = $kind", "no parameter `$kind`"),
        ("SELECT upper(kind) FROM events", "with AS"),
        ("SELECT 1 AS log_offset FROM events", "place in the log"),
        ("SELECT CAST(occurred_at AS DATE) AS date FROM events", "a DATE of arrival"),
        ("SELECT 1 AS n FROM events, unique_events", "not an imported table"),
        ("SELECT kind AS date FROM events", "must be a DATE"),
        ("SELECT NULL AS blank FROM events", "cannot store"),
        ("COPY events TO 'out.csv'", "one SELECT"),
        ("SELECT kind INTO copied FROM events", "one SELECT"),
        ("SELECT kind FROM events; SELECT 1", "single SQL statement"),
        ("SELEC", "SELEC"),
    ] {
        let refusal =
            fixture.try_apply(&(flow("fine", "SELECT kind FROM events") + &flow("wrong", query))).await.unwrap_err();
        assert!(refusal.starts_with("flow `wrong`: ") && refusal.contains(cause), "{query}: {refusal}");
    }
    assert_eq!(Catalog::load(&fixture.pipeline.stores).await.unwrap(), Catalog::default());
    assert_eq!(fixture.pipeline.lake.table_names().await.unwrap(), tables);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_malformed_file_is_refused_with_the_cause() {
    let fixture = Fixture::new().await;
    for (file, cause) in [
        ("", "no [flows.NAME]"),
        ("[flows.a]\nqeury = 'SELECT 1'", "unknown field `qeury`"),
        ("[flows.a]\nquery = 'x'\nfrom = 'start'", "`earliest` or `latest`"),
        ("[flows.'../a']\nquery = 'x'", "cannot name a table"),
        ("[flows.events]\nquery = 'SELECT * FROM events'", "Spillway's own"),
        ("[flows.sweeper]\nquery = 'SELECT * FROM events'", "the name of a worker"),
        ("[flows.a]\nquery = 'x'\ncontext = 'lost'", "flow `a`: there is no context `lost`"),
        ("[contexts.a]\ninherits = ['b']\n[contexts.b]\ninherits = ['a']", "a → b → a"),
        ("[contexts.a]\nparams = { list = [1] }", "a parameter is text"),
    ] {
        let refusal = fixture.try_apply(file).await.unwrap_err();
        assert!(refusal.contains(cause), "{file}: {refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_changed_query_may_add_columns_and_change_the_shape_in_no_other_way() {
    let fixture = Fixture::new().await;
    let first = flow("shaped", "SELECT event_id, paste_id FROM events");
    assert_eq!(fixture.try_apply(&first).await.unwrap(), [("shaped".into(), Change::Created)]);
    assert_eq!(fixture.try_apply(&first).await.unwrap(), [("shaped".into(), Change::Unchanged)]);
    for (query, cause) in [
        ("SELECT event_id FROM events", "`paste_id`, which the query drops"),
        ("SELECT event_id, kind AS paste_id FROM events", "from BIGINT to TEXT"),
        ("SELECT event_id, paste_id, date FROM events", "would partition"),
        ("SELECT message AS event_id, 1 AS paste_id FROM logs", "fed by `events`"),
    ] {
        let refusal = fixture.try_apply(&flow("shaped", query)).await.unwrap_err();
        assert!(refusal.contains(cause), "{query}: {refusal}");
    }
    fixture.post(events(0..1)).await;
    fixture.pipeline.maintain().await.unwrap();

    fixture.apply(&flow("shaped", "SELECT kind, paste_id, event_id FROM events")).await;
    fixture.post(events(1..2)).await;
    fixture.pipeline.maintain().await.unwrap();

    assert_eq!(fixture.sql("SELECT event_id, kind FROM shaped ORDER BY 1").await, json!([["0", null], ["1", "like"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn parameters_are_inherited_bound_as_values_and_reach_flows_of_other_files() {
    let fixture = Fixture::new().await;
    let _workers = fixture.start_workers();
    let file = r#"
        [contexts.base]
        params = { own = "base", first = "base", deep = -1.5, flag = true }
        [contexts.left]
        inherits = ["base"]
        params = { first = "left" }
        [contexts.right]
        params = { first = "right", last = 7 }
        [contexts.child]
        inherits = ["left", "right"]
        params = { own = "it's' OR '$last" }
        [flows.bound]
        context = "child"
        query = "SELECT event_id, $own AS own, $first AS a, 1 - $deep AS b, $flag AS flag, $last AS c FROM events"
    "#;
    fixture.apply(file).await;
    fixture.post(events(0..1)).await;
    fixture.caught_up("bound").await;

    let changed = fixture.try_apply("[contexts.right]\nparams = { last = 8 }").await.unwrap();
    fixture.post(events(1..2)).await;
    fixture.caught_up("bound").await;

    assert_eq!(changed, [("bound".into(), Change::Changed)]);
    let rows = fixture.sql("SELECT own, a, b, flag, c FROM bound ORDER BY event_id").await;
    assert_eq!(rows, json!([["it's' OR '$last", "left", 2.5, true, 7], ["it's' OR '$last", "left", 2.5, true, 8]]));
    let refusal = fixture.try_apply("[contexts.right]").await.unwrap_err();
    assert_eq!(refusal, "flow `bound`: its context has no parameter `$last`");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dry_run_samples_the_newest_records_and_changes_nothing() {
    let fixture = Fixture::new().await;
    fixture.post(events(0..300).into_iter().chain([event("last", "{}")])).await;
    let file = flow("numbers", "SELECT CAST(event_id AS INT) AS n FROM events").parse().unwrap();

    let planned = fixture.pipeline.applier().plan(&file).await.unwrap();
    let sample = fixture.pipeline.applier().sample(&planned.flows[0]).await.unwrap();

    let rows: usize = sample.rows.iter().map(|rows| rows.num_rows()).sum();
    assert_eq!((sample.records, rows, sample.rejects.len()), (200, 199, 1));
    assert_eq!(Catalog::load(&fixture.pipeline.stores).await.unwrap(), Catalog::default());
}
