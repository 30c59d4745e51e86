//! Carries a topic's records into a log that has other partitions and offsets.
//!
//! No table changes. Each record takes its time and its old place along, by which a flow that had read it passes over
//! it, in a replay too. Carrying starts an hour before the first unread record, so a retry still meets its first copy.

use std::collections::BTreeMap;

use bytes::Bytes;
use roaring::RoaringTreemap;
use spillway_analytics::LakeResult;
use spillway_domain::StoreResult;
use spillway_domain::carried::{CarriedTopic, Mark};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::stores::log::{Offsets, Partition, Position, READ_BYTES, READ_RECORDS, Record, Topic, TopicState};
use spillway_schemas::{Carried, Origin};

use crate::merge::MergedScan;
use crate::report::{Progress, Stage};
use crate::side::Side;
use crate::unread::Unread;

pub struct Carrier<'a> {
    source: &'a Side,
    target: &'a Side,
    topic: Topic,
    from: TopicState,
    to: TopicState,
    progress: &'a dyn Progress,
}

/// The source's records that a killed pass appended after its last mark.
type Landed = BTreeMap<Partition, RoaringTreemap>;

#[derive(Clone, Copy, PartialEq)]
enum Dating {
    AsReceived,
    /// For a topic that is in use, where a day may be closed by now.
    OnArrival,
}

impl<'a> Carrier<'a> {
    pub async fn new(
        source: &'a Side,
        target: &'a Side,
        topic: Topic,
        progress: &'a dyn Progress,
    ) -> StoreResult<Self> {
        let (from, to) = tokio::try_join!(source.stores.log.describe(topic), target.stores.log.describe(topic))?;
        Ok(Self { source, target, topic, from, to, progress })
    }

    /// Whether the target holds an earlier part of what is to be carried.
    pub async fn can_continue(&self) -> LakeResult<bool> {
        let Unread { start, .. } = Unread::of(&self.source.stores, &self.source.lake, self.topic, &self.from).await?;
        Ok(self.earlier_part(&start).await?.is_some())
    }

    /// Call this after the lake is copied. Returns the target's offsets before which nothing is needed any more.
    pub async fn carry(&self, pause: Option<&str>) -> LakeResult<Offsets> {
        let Unread { tables, rewinds, start } =
            Unread::of(&self.source.stores, &self.target.lake, self.topic, &self.from).await?;
        let first = Mark { source: start.clone(), target: self.to.ends() };
        let mut carried = self.earlier_part(&start).await?.unwrap_or(CarriedTopic::new(&self.from.incarnation, first));
        carried.skip_to(&start);
        self.save(&carried).await?;
        self.append_the_rest(&mut carried, Dating::AsReceived).await?;

        carried.marks.drain(..carried.last_passed(&start).unwrap_or(0));
        let start_of = |read| carried.marks[carried.last_passed(read).unwrap_or(0)].target.clone();
        let starts = tables.iter().map(|(name, read)| (name.clone(), start_of(read))).collect();
        (carried.starts, carried.rewinds, carried.pause) = (starts, rewinds, pause.map(Into::into));
        self.save(&carried).await?;
        Ok(carried.marks.swap_remove(0).target)
    }

    /// Carries what the source has gained since the last pass of this pause. `false` if there was no such pass.
    pub async fn carry_late(&self, pause: &str) -> StoreResult<bool> {
        let carried = self.earlier_part(&self.from.ends()).await?.filter(|it| it.pause.as_deref() == Some(pause));
        let Some(mut carried) = carried else { return Ok(false) };
        self.progress.begin(Stage::Log);
        self.append_the_rest(&mut carried, Dating::OnArrival).await.map(|()| true)
    }

    /// What earlier passes have carried, unless it starts after `start` or the source no longer agrees with it.
    async fn earlier_part(&self, start: &Offsets) -> StoreResult<Option<CarriedTopic>> {
        let carried = CarriedTopic::load(&*self.target.stores.index, &self.to.incarnation).await?;
        let carried = carried.filter(|it| it.source == self.from.incarnation && it.last_passed(start).is_some());
        let Some(carried) = carried else { return Ok(None) };
        let truncations =
            self.source.stores.log.truncations(self.topic, &carried.source, &carried.checkpoints()).await?;
        Ok(truncations.is_empty().then_some(carried))
    }

    async fn append_the_rest(&self, carried: &mut CarriedTopic, dating: Dating) -> StoreResult<()> {
        let (log, mut reached) = (&self.target.stores.log, self.from.starts());
        reached.extend(&carried.last_mark().source);
        let mut landed = self.landed_after(carried.last_mark()).await?;
        let mut scan = MergedScan::new(&*self.source.stores.log, self.topic, &reached, &self.from.ends());
        loop {
            let (mut step, mut bytes, mut seen) = (Vec::new(), 0, 0);
            while seen < READ_RECORDS
                && bytes < READ_BYTES
                && let Some(record) = scan.next().await?
            {
                let Position { partition, offset } = record.position;
                reached.insert(partition, offset + 1);
                carried.last_times.insert(partition, record.appended_at);
                (seen, bytes) = (seen + 1, bytes + record.payload.len());
                if !landed.get_mut(&partition).is_some_and(|landed| landed.remove(offset.cast_unsigned())) {
                    step.push(self.envelope(record, dating));
                }
            }
            if seen == 0 {
                return Ok(());
            }
            self.progress.advance(seen, step.len());
            log.append_all(self.topic, step).await.map_err(|failure| failure.error)?;
            Failpoint::BackupRecordsCarried.reach();
            if landed.values().all(RoaringTreemap::is_empty) {
                let target = log.describe_same(self.topic, &self.to.incarnation).await?.ends();
                carried.add_mark(Mark { source: reached.clone(), target });
                self.save(carried).await?;
            }
        }
    }

    async fn landed_after(&self, mark: &Mark) -> StoreResult<Landed> {
        let mut landed = Landed::new();
        for (&partition, held) in &self.to.held {
            let start = mark.target.get(&partition).map_or(held.start, |&offset| offset.max(held.start));
            let mut scan = self.target.stores.log.scan(self.topic, partition, start..held.end);
            while let Some(records) = scan.next().await? {
                for Origin { incarnation, partition, offset } in
                    records.iter().filter_map(|it| it.origins.iter().last())
                {
                    if incarnation == self.from.incarnation && mark.is_before(partition, offset + 1) {
                        landed.entry(partition).or_default().insert(offset.cast_unsigned());
                    }
                }
            }
        }
        Ok(landed)
    }

    fn envelope(&self, Record { position, appended_at, payload, origins, .. }: Record, dating: Dating) -> Bytes {
        let received_at = (dating == Dating::AsReceived).then(|| appended_at.as_microsecond());
        let Position { partition, offset } = position;
        Carried { received_at, origins, record: payload }.encode(Origin {
            incarnation: &self.from.incarnation,
            partition,
            offset,
        })
    }

    async fn save(&self, carried: &CarriedTopic) -> StoreResult<()> {
        carried.save(&*self.target.stores.index, &self.to.incarnation).await
    }
}
