//! Checks a deployment that has stopped against the history of what it acknowledged.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter;

use arrow::array::AsArray;
use futures::{StreamExt, stream};
use spillway_domain::Stores;
use spillway_domain::lifecycle::revisions::is_dropped;
use spillway_domain::paste::PasteKey;
use spillway_domain::stores::index::PasteState;
use spillway_domain::stores::log::{Position, Topic};
use spillway_schemas::{EVENTS, ServerEvent, decode_batch};

use super::history::{Fate, Finding, History, Paste};
use super::snapshot;
use crate::support::{Client, Contents, Deployment, stored_key};

const READS_AT_ONCE: usize = 32;

pub async fn run(deployment: &Deployment, stores: &Stores, history: &History) -> Vec<Finding> {
    deployment.run(["maintain"]).await;
    let mut findings = Vec::new();
    let paste_ids = history.pastes.values().map(|paste| paste.id.to_string());
    findings.extend(once_each(deployment, "SELECT paste_id FROM pastes", paste_ids).await);
    findings.extend(once_each(deployment, "SELECT event_id FROM events", iter::empty()).await);
    deployment.run(["snapshot", "create", "audit"]).await;
    let (events, lines) = (&history.events, &history.lines);
    for (table, column, posted) in
        [("events", "target", events), ("visits", "target", events), ("logs", "message", lines)]
    {
        let query = format!("SELECT {column} FROM {table} WHERE {column} IS NOT NULL");
        findings.extend(once_each(deployment, &query, posted.iter().cloned()).await);
        let values = snapshot::values(deployment, "audit", table, column).await;
        findings.extend(once_each_in(
            &format!("the snapshot's {table}"),
            values.iter().map(String::as_str),
            posted.iter().cloned(),
        ));
    }
    let repeats = repeated_events(stores).await;
    let overtaken = repeats.values().filter(|&&is_first_copy| is_first_copy).count();
    println!("the log holds {} repeats of events, of which {overtaken} are first copies that came late", repeats.len());
    for topic in [Topic::Pastes, Topic::Events] {
        let held = stores.log.describe(topic).await.unwrap().held;
        let places =
            held.iter().flat_map(|(&partition, held)| (0..held.end).map(move |offset| Position { partition, offset }));
        let places = places.filter(|place| topic == Topic::Pastes || !repeats.contains_key(place));
        let places = places.map(|Position { partition, offset }| format!("{partition},{offset}"));
        let landed = format!(
            "SELECT log_incarnation, log_partition, log_offset FROM {topic}
             UNION ALL SELECT log_incarnation, log_partition, log_offset FROM rejected WHERE flow = '{topic}'"
        );
        findings.extend(once_each(deployment, &landed, iter::empty()).await);
        // A log that lost its tail has given some offsets twice, and a table then has them in two lineages.
        let missing =
            once_each(deployment, &format!("SELECT DISTINCT log_partition, log_offset FROM ({landed})"), places).await;
        findings.extend(missing.into_iter().skip(if topic == Topic::Pastes { history.edits } else { 0 }));
    }

    // The log is trimmed and this node has no cache, so each text comes from its pack.
    let node = deployment.with("memcached.nodes", "").start(["api"]).await;
    let packed = Contents::packed_keys(deployment).await;
    // Before the reads, which burn what is left to burn.
    let left = stream::iter(&packed).map(async |&key| {
        is_gone(stores, key).await.then(|| Finding::NotGone(format!("the body under {key} is not erased")))
    });
    findings.extend(left.buffer_unordered(READS_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten());
    let reads = stream::iter(&history.pastes)
        .map(|(key, paste)| read_back(&node, key, paste, packed.contains(&stored_key(stores, key))));
    findings.extend(reads.buffer_unordered(READS_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten());

    // A delete that got no reply has its event too, if it took effect.
    let mut deleted = Vec::new();
    for (key, paste) in history.pastes.iter().filter(|(_, paste)| !paste.burns) {
        let took_effect = async || node.get(&format!("/raw/{key}")).await.status == 404;
        if paste.fate == Fate::Removed || (paste.fate == Fate::InDoubt && took_effect().await) {
            deleted.push(paste.id.to_string());
        }
    }
    findings
        .extend(once_each(deployment, "SELECT paste_id FROM events WHERE kind = 'delete'", deleted.into_iter()).await);
    findings
}

/// The query must give each of `expected`, as a line of CSV. It may give more, since a request that was not
/// acknowledged may have taken effect, but nothing twice.
async fn once_each(deployment: &Deployment, query: &str, expected: impl Iterator<Item = String>) -> Vec<Finding> {
    once_each_in(query, deployment.run(["sql", query, "--format", "csv"]).await.lines().skip(1), expected)
}

fn once_each_in<'a>(
    place: &str,
    found: impl Iterator<Item = &'a str>,
    expected: impl Iterator<Item = String>,
) -> Vec<Finding> {
    let mut counts = BTreeMap::new();
    found.for_each(|line| *counts.entry(line).or_insert(0) += 1);
    let lost = expected.filter(|line| !counts.contains_key(line.as_str()));
    let lost = lost.map(|line| Finding::Lost(format!("{line} is not in {place}")));
    let repeated = counts.iter().filter(|(_, count)| **count > 1);
    lost.chain(repeated.map(|(line, count)| Finding::Duplicated(format!("{line} is {count} times in {place}"))))
        .collect()
}

/// The records whose `event_id` came earlier in their partition. They alone may be in no table. With each, whether it
/// is a node's first copy.
async fn repeated_events(stores: &Stores) -> HashMap<Position, bool> {
    let (mut seen, mut repeats) = (HashSet::new(), HashMap::new());
    for (partition, held) in stores.log.describe(Topic::Events).await.unwrap().held {
        let mut scan = stores.log.scan(Topic::Events, partition, held);
        while let Some(records) = scan.next().await.unwrap() {
            let decoded = decode_batch(&EVENTS, &records.iter().map(|it| &it.payload[..]).collect::<Vec<_>>());
            let usable = (0..records.len()).filter(|index| decoded.unusable.iter().all(|(other, _)| other != index));
            for (index, id) in usable.zip(decoded.rows["event_id"].as_string::<i32>().iter().flatten()) {
                if !seen.insert((partition, id.to_owned())) {
                    let record = &records[index];
                    repeats.insert(record.position, ServerEvent::time_of_first(&record.payload).is_some());
                }
            }
        }
    }
    repeats
}

/// Whether the index says that nothing may read what is stored under this key, be it an upload or an edit.
async fn is_gone(stores: &Stores, key: PasteKey) -> bool {
    let state = stores.index.find(key).await.unwrap();
    let PasteState::Stored(row) = &state else { return state == PasteState::Removed };
    let whole = stores.index.find(row.paste.whole_key()).await.unwrap();
    !row.has_body() || whole == PasteState::Removed || is_dropped(&*stores.index, row).await.unwrap()
}

async fn read_back(node: &Client, key: &str, paste: &Paste, is_packed: bool) -> Option<Finding> {
    let newest = node.get(&format!("/api/v1/pastes/{key}/revisions")).await;
    match (paste.fate, newest.status) {
        (Fate::Kept | Fate::InDoubt | Fate::RolledBack, 200) => {}
        (Fate::RolledBack, 404) => return None,
        (Fate::Removed | Fate::InDoubt, 404) => {
            return is_packed.then(|| Finding::NotGone(format!("the body of {key} is not erased")));
        }
        (Fate::Removed, _) => return Some(Finding::NotGone(format!("{key} gets {newest:?}"))),
        _ => return Some(Finding::Lost(format!("{key} gets {newest:?}"))),
    }
    let newest = newest.json()["revisions"][0]["revision"].as_u64().unwrap() as usize;
    let Some(shown) = paste.revisions.get(newest - 1) else {
        return Some(Finding::Duplicated(format!("{key} has a revision {newest}")));
    };
    let numbered = (1..).zip(&paste.revisions).map(|(number, it)| (format!("?revision={number}"), it));
    for (query, revision) in numbered.filter(|_| paste.revisions.len() > 1).chain([(String::new(), shown)]) {
        let fate = if paste.fate == Fate::RolledBack { Fate::InDoubt } else { revision.fate };
        for (path, text) in revision.reads(key, &query) {
            let reply = node.get(&path).await;
            match (fate, reply.status) {
                (Fate::Kept | Fate::InDoubt, 200) if reply.body == text => {}
                (Fate::Removed | Fate::InDoubt, 404) => {}
                (Fate::Removed, status) => return Some(Finding::NotGone(format!("{path} gets {status}"))),
                (_, status) => return Some(Finding::Lost(format!("{path} gets {status}: {:.200}", reply.text()))),
            }
        }
    }
    None
}
