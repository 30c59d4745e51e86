//! Checks a site that has stopped against the history of what it acknowledged.

use std::collections::BTreeMap;
use std::iter;

use futures::{StreamExt, stream};
use spillway_domain::Stores;
use spillway_domain::log::Topic;

use super::history::{Fate, Finding, History, Paste};
use crate::support::{Client, Site};

const READS_AT_ONCE: usize = 32;

pub async fn run(site: &Site, stores: &Stores, history: &History) -> Vec<Finding> {
    site.run(["maintain"]).await;
    let mut findings = Vec::new();
    let paste_ids = history.pastes.values().map(|paste| paste.id.to_string());
    findings.extend(once_each(site, "SELECT paste_id FROM pastes", paste_ids).await);
    findings.extend(once_each(site, "SELECT event_id FROM events", history.events.iter().cloned()).await);
    for topic in [Topic::Pastes, Topic::Events] {
        let held = stores.log.describe(topic).await.unwrap().held;
        let places = held.iter().flat_map(|(partition, held)| (0..held.end).map(move |at| format!("{partition},{at}")));
        let landed = format!(
            "SELECT log_incarnation, log_partition, log_offset FROM {topic}
             UNION ALL SELECT log_incarnation, log_partition, log_offset FROM rejected WHERE flow = '{topic}'"
        );
        findings.extend(once_each(site, &landed, iter::empty()).await);
        // A log that lost its tail has given some offsets twice, and a table then has them in two lineages.
        findings.extend(
            once_each(site, &format!("SELECT DISTINCT log_partition, log_offset FROM ({landed})"), places).await,
        );
    }

    // The log is trimmed and this node has no cache, so each text comes from its object.
    let node = site.with("memcached.nodes", "").start(["api"]).await;
    let reads = stream::iter(&history.pastes).map(|(key, paste)| read_back(&node, stores, key, paste));
    findings.extend(reads.buffer_unordered(READS_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten());

    // A delete that got no reply has its event too, if it took effect.
    let mut deleted = Vec::new();
    for (key, paste) in history.pastes.iter().filter(|(_, paste)| !paste.burns) {
        let took_effect = async || node.get(&format!("/raw/{key}")).await.status == 404;
        if paste.fate == Fate::Removed || (paste.fate == Fate::InDoubt && took_effect().await) {
            deleted.push(paste.id.to_string());
        }
    }
    findings.extend(once_each(site, "SELECT paste_id FROM events WHERE kind = 'delete'", deleted.into_iter()).await);
    findings
}

/// The query must give each of `expected`, as a line of CSV. It may give more, since a request that was not
/// acknowledged may have taken effect, but nothing twice.
async fn once_each(site: &Site, query: &str, expected: impl Iterator<Item = String>) -> Vec<Finding> {
    let (csv, mut counts) = (site.run(["sql", query, "--format", "csv"]).await, BTreeMap::new());
    csv.lines().skip(1).for_each(|line| *counts.entry(line).or_insert(0) += 1);
    let lost = expected.filter(|line| !counts.contains_key(line.as_str()));
    let lost = lost.map(|line| Finding::Lost(format!("{line} is not in {query}")));
    let repeated = counts.iter().filter(|(_, count)| **count > 1);
    lost.chain(repeated.map(|(line, count)| Finding::Duplicated(format!("{line} is {count} times in {query}"))))
        .collect()
}

async fn read_back(node: &Client, stores: &Stores, key: &str, paste: &Paste) -> Option<Finding> {
    let reply = node.get(&format!("/raw/{key}")).await;
    match (paste.fate, reply.status) {
        (Fate::Kept | Fate::InDoubt | Fate::RolledBack, 200) if reply.body == paste.text => None,
        (Fate::RolledBack, 404) => None,
        (Fate::Removed | Fate::InDoubt, 404) => {
            let object = stores.blobs.get(key.parse().unwrap()).await.unwrap();
            object.map(|_| Finding::NotGone(format!("the object of {key} is not erased")))
        }
        (Fate::Removed, _) => Some(Finding::NotGone(format!("{key} gets {reply:?}"))),
        _ => Some(Finding::Lost(format!("{key} gets {reply:?}"))),
    }
}
