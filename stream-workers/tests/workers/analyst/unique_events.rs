use bytes::Bytes;
use bytesize::ByteSize;
use spillway_schemas::{EventKind, EventRecord};

use crate::fixture::{Fixture, event};

fn share(id: &str) -> Bytes {
    EventRecord::new(id, EventKind::Share, 0).encode()
}

#[tokio::test(flavor = "multi_thread")]
async fn unique_events_keeps_the_first_of_each_id() {
    let fixture = Fixture::new().await;
    fixture.post([event("a", r#"{"try": 1}"#), event("b", r#"{"try": 1}"#), event("a", r#"{"try": 2}"#)]).await;
    fixture.pipeline.maintain().await.unwrap();

    let query = "SELECT event_id, kind, properties->'try' AS try FROM unique_events ORDER BY 1";
    assert_eq!(fixture.csv(query).await, "event_id,kind,try\na,like,1\nb,like,1\n");
    assert_eq!(fixture.csv("SELECT count(*) AS n FROM unique_events WHERE log_offset = 2").await, "n\n0\n");
    assert_eq!(fixture.csv("DESCRIBE unique_events").await, fixture.csv("DESCRIBE events").await);
    assert!(fixture.csv("show tables;").await.ends_with("rejected,BASE TABLE\nunique_events,VIEW\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_on_unique_events_brings_back_no_id_that_came_first_under_another_kind() {
    let fixture = Fixture::new().await;
    fixture.post([event("a", "{}"), share("a"), share("b"), share("b"), event("b", "{}"), share("c")]).await;
    fixture.pipeline.maintain().await.unwrap();

    for filter in [
        "kind = 'share'",
        "kind IN ('share', NULL)",
        "u.kind <> 'like' AND date > '2020-01-01'",
        "kind = 'share' OR log_offset = 9",
    ] {
        let query = format!("SELECT event_id, log_offset FROM unique_events u WHERE {filter} ORDER BY 1");
        assert_eq!(fixture.csv(&query).await, "event_id,log_offset\nb,2\nc,5\n", "{filter}");
    }
    assert_eq!(fixture.csv("SELECT count(*) AS n FROM unique_events WHERE kind = 'like'").await, "n\n1\n");
    assert_eq!(fixture.csv("SELECT count(*) AS n FROM unique_events WHERE date < '2020-01-01'").await, "n\n0\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn unique_events_of_one_kind_sorts_no_other_unless_the_two_share_an_id() {
    const QUERY: &str = "SELECT event_id, log_offset FROM unique_events WHERE kind = 'share' ORDER BY 1";
    let fixture = Fixture::new().await;
    let apart = vec![event("a", "{}"), share("b"), share("b"), share("c")];
    for (events, joins) in [(apart, false), (vec![share("a")], true)] {
        fixture.post(events).await;
        fixture.pipeline.maintain().await.unwrap();
        assert_eq!(fixture.csv(QUERY).await, "event_id,log_offset\nb,1\nc,3\n");
        let plan = fixture.csv(&format!("EXPLAIN {QUERY}")).await;
        assert_eq!((plan.contains("HashJoin"), plan.contains("kind=like")), (joins, joins), "{plan}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn unique_events_of_one_kind_sorts_nothing_while_no_id_repeats() {
    const QUERY: &str = "SELECT count(*) AS n, max(log_offset) AS last FROM unique_events WHERE kind = 'share'";
    let fixture = Fixture::new().await;
    for (events, sorts) in [(vec![event("a", "{}"), share("b"), share("c")], false), (vec![share("b")], true)] {
        fixture.post(events).await;
        fixture.pipeline.maintain().await.unwrap();
        assert_eq!(fixture.csv(QUERY).await, "n,last\n2,2\n");
        assert_eq!(fixture.csv(&format!("EXPLAIN {QUERY}")).await.contains("Sort"), sorts);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn unique_events_answers_when_the_wanted_ids_are_too_many_and_too_long_for_a_join() {
    let fixture = Fixture::with(|settings| settings.sql.memory = ByteSize::mib(64)).await;
    let id = |number: usize| format!("{number:0256}");
    fixture.post([event(&id(0), "{}")]).await;
    fixture.post((0..130_000).map(|number| share(&id(number)))).await;
    fixture.pipeline.maintain().await.unwrap();

    assert_eq!(fixture.csv("SELECT count(*) AS n FROM unique_events WHERE kind = 'share'").await, "n\n129999\n");
}
