//! In one process, requests go before the workers.

use std::fs;

use crate::support::{Deployment, until};

struct Thread {
    name: String,
    ticks: i64,
    niceness: i64,
}

fn threads(process: u32) -> Vec<Thread> {
    let parse = |stat: String| {
        let (name, fields) = stat.split_once(" (").unwrap().1.rsplit_once(") ").unwrap();
        let field = |index| fields.split(' ').nth(index).unwrap().parse::<i64>().unwrap();
        Thread { name: name.to_owned(), ticks: field(11) + field(12), niceness: field(16) }
    };
    let folders = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    // A thread may end meanwhile.
    folders.filter_map(|folder| fs::read_to_string(folder.ok()?.path().join("stat")).ok()).map(parse).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_workers_of_up_are_nicer_than_the_threads_that_serve_and_log_requests() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["up"]).await;
    let named = |name: &'static str| threads(node.id()).into_iter().filter(move |it| it.name.starts_with(name));
    until("the background threads have worked", async || {
        node.upload("some work").await;
        named("background").map(|it| it.ticks).sum::<i64>() >= 5
    })
    .await;

    let niceness = |name| named(name).map(|it| it.niceness).max().expect(name);
    let own = threads(std::process::id())[0].niceness;
    assert_eq!(["spillway", "actix-server"].map(niceness), [own; 2]);
    assert_eq!(["background", "batches"].map(niceness), [(own + 10).min(19); 2]);
    // That of the topic `logs`.
    assert_eq!(named("sqlite-writer").filter(|it| it.niceness != own).count(), 1);
}
