use serde_json::json;
use spillway_analytics::LakeError;
use spillway_analytics::sink::{FlowTable, LineageId, OffsetAdvance};
use spillway_analytics::transform::FlowQuery;
use spillway_domain::stores::log::{Offsets, Position, Record, Topic, offsets_of};
use spillway_domain::time;

use crate::fixture::{Fixture, event, name};

struct Writer {
    query: FlowQuery,
    table: FlowTable,
}

impl Writer {
    async fn new(fixture: &Fixture) -> Self {
        let query = FlowQuery::plan_built_in(Topic::Events, "SELECT * FROM events").await.unwrap();
        Self {
            table: FlowTable::open_or_create(&fixture.pipeline.lake, &name("events"), &query, None).await.unwrap(),
            query,
        }
    }

    async fn commit(&mut self, incarnation: &str, partition: i32, offset: i64) -> Result<(), LakeError> {
        let record = Record::new(Position { partition, offset }, time::now(), event("e", "{}"));
        let mut rows = self.table.new_rows()?;
        rows.write(&self.query.run(incarnation, &[record], 0).await?.rows[0]).await?;
        let (from, to) = (Offsets::from([(partition, offset)]), [(partition, (offset + 1).into())].into());
        self.table.commit(rows, OffsetAdvance { lineage: LineageId::nth(incarnation, 0), from, to }).await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_writer_is_fenced_even_once_it_has_seen_the_newest_version() {
    let fixture = Fixture::new().await;
    let (mut stalled, mut successor) = (Writer::new(&fixture).await, Writer::new(&fixture).await);
    successor.commit("first", 0, 0).await.unwrap();

    assert_eq!(stalled.commit("first", 0, 0).await, Err(LakeError::Fenced));
    assert_eq!(stalled.commit("first", 0, 0).await, Err(LakeError::Fenced));
    assert_eq!(fixture.sql("SELECT count(*) FROM events").await, json!([[1]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_of_other_partitions_and_incarnations_pass_each_other_and_a_checkpoint() {
    let fixture = Fixture::new().await;
    let (mut one, mut other) = (Writer::new(&fixture).await, Writer::new(&fixture).await);
    one.commit("old", 0, 0).await.unwrap();
    for offset in 0..11 {
        let (first, second) = tokio::join!(one.commit("new", 0, offset), other.commit("new", 1, offset));
        first.and(second).unwrap();
    }

    let table = Writer::new(&fixture).await.table;
    assert_eq!(
        offsets_of(&table.offsets().checkpoints(&LineageId::nth("new", 0), [0, 1, 2])),
        Offsets::from([(0, 11), (1, 11), (2, 0)])
    );
    assert_eq!(offsets_of(&table.offsets().checkpoints(&LineageId::nth("old", 0), [0])), Offsets::from([(0, 1)]));
    assert_eq!(fixture.sql("SELECT count(*) FROM events").await, json!([[23]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flow_whose_table_is_ahead_of_the_log_skips_no_record_and_fences_its_old_self() {
    let fixture = Fixture::new().await;
    let topic = fixture.pipeline.stores.log.describe(Topic::Events).await.unwrap();
    let mut stalled = Writer::new(&fixture).await;
    stalled.commit(&topic.incarnation, 0, 0).await.unwrap();
    let _workers = fixture.start_workers();
    fixture.until("events", |status| status.rejects == Some(1)).await;
    fixture.post([event("new", "{}")]).await;
    fixture.caught_up("events").await;

    assert_eq!(stalled.commit(&topic.incarnation, 0, 1).await, Err(LakeError::Fenced));
    assert_eq!(fixture.sql("SELECT event_id, log_offset FROM events ORDER BY 1").await, json!([["e", 0], ["new", 0]]));
}
