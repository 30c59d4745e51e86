//! What `spillway up` costs while nothing arrives.

use std::time::Duration;

use tokio::time::sleep;

use crate::report::Report;
use crate::support::{Site, until};
use crate::usage::{anonymous_mib, cpu_seconds, resident_mib};

const SETTLING: Duration = Duration::from_secs(30);
const WATCHED: Duration = Duration::from_secs(30);

pub async fn run(report: &mut Report) {
    let site = Site::embedded();
    let node = site.start(["up"]).await;
    node.read(&node.upload("Hello").await.key).await;
    until("the read is in the lake", async || site.count("events").await == 1).await;
    site.run(["maintain"]).await;
    sleep(SETTLING).await;

    let (cpu_before, commits_before) = (cpu_seconds(node.id()), commits(&site));
    sleep(WATCHED).await;
    let percent = (cpu_seconds(node.id()) - cpu_before) / WATCHED.as_secs_f64() * 100.0;
    report.at_most("Idle: MiB resident", resident_mib(node.id()), 100.0);
    report.figure("Of those, not pages of the program's file", anonymous_mib(node.id()), "MiB");
    report.at_most("Idle: percent of a core", percent, 1.0);
    report.at_most("Idle: commits to the lake", (commits(&site) - commits_before) as f64, 0.0);
}

fn commits(site: &Site) -> usize {
    let tables = std::fs::read_dir(site.settings().data_dir.join("lake")).unwrap();
    tables.filter_map(|table| table.unwrap().path().join("_delta_log").read_dir().ok()).flatten().count()
}
