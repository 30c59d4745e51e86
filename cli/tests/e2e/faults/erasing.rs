//! Gone means gone: from replies at once, and from every store after `maintain`.

use std::time::Duration;

use futures::future::join_all;
use spillway_domain::paste::MAX_PASTE_BYTES;
use spillway_domain::stores::log::{Polled, Topic};

use crate::support::{Client, Contents, Deployment, Uploaded, until};

const RACERS: usize = 32;
const RACES: usize = 10;

on_both_profiles!(
    of_32_clients_on_two_nodes_exactly_one_gets_a_burn_paste,
    no_store_holds_a_gone_paste_after_maintain_even_if_the_writer_is_rewound,
);

async fn of_32_clients_on_two_nodes_exactly_one_gets_a_burn_paste(deployment: Deployment) {
    let (one, other) = tokio::join!(deployment.start(["api"]), deployment.start(["api", "--role", "read"]));
    for _ in 0..RACES {
        let path = format!("/raw/{}", one.upload_with("burn=1", "for one reader").await.key);
        let replies = join_all([&one, &other].iter().cycle().take(RACERS).map(|node| node.get(&path))).await;
        let (served, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
        assert_eq!(served.iter().map(|reply| reply.text()).collect::<Vec<_>>(), ["for one reader"], "{refused:?}");
        assert!(refused.iter().all(|reply| reply.status == 404), "{refused:?}");
    }

    let paste = one.upload("cached on the other node").await;
    other.read(&paste.key).await;
    one.delete(&paste).await.expect(204);
    one.get(&format!("/raw/{}", paste.key)).await.expect(404);
    // The promise itself is a time, so this one wait is by the clock.
    tokio::time::sleep(Duration::from_secs(2)).await;
    other.get(&format!("/raw/{}", paste.key)).await.expect(404);
}

async fn no_store_holds_a_gone_paste_after_maintain_even_if_the_writer_is_rewound(deployment: Deployment) {
    let node = deployment.start(["api"]).await;
    // A paused flow keeps the records in the log, where a rewound writer finds them.
    deployment.run(["flow", "pause", "pastes"]).await;
    let kept = node.upload_with("title=kept-title", "kept-text").await;
    let deleted = Secret::upload(&node, "deleted", "").await;
    let burned = Secret::upload(&node, "burned", "burn=1").await;
    let writer = deployment.start(["worker", "--only", "paste-writer"]).await;
    writer_catches_up(&deployment).await;
    let expired = Secret::upload(&node, "expired", "expires=2s").await;
    writer_catches_up(&deployment).await;
    writer.stop().await;
    assert_eq!(deleted.traces(&Contents::of(&deployment).await), ["blobs", "index", "log"]);

    node.delete(&deleted.paste).await.expect(204);
    node.read(&burned.paste.key).await;
    until("one has expired", async || node.get(&format!("/raw/{}", expired.paste.key)).await.status == 404).await;
    let gone = [deleted, burned, expired];
    assert!(deployment.refuses(["maintain"]).await.contains("the log still holds 3 gone pastes"));

    rewind_the_writer(&deployment).await;
    let writer = deployment.start(["worker", "--only", "paste-writer"]).await;
    writer_catches_up(&deployment).await;
    writer.stop().await;
    let contents = Contents::of(&deployment).await;
    gone.iter().for_each(|secret| assert_eq!(secret.traces(&contents), ["log"], "{}", secret.name));

    deployment.run(["flow", "resume", "pastes"]).await;
    deployment.run(["maintain"]).await;
    rewind_the_writer(&deployment).await;
    deployment.run(["maintain"]).await;
    let contents = Contents::of(&deployment).await;
    gone.iter().for_each(|secret| assert_eq!(secret.traces(&contents), [""; 0], "{}", secret.name));
    assert!(contents.bytes() < MAX_PASTE_BYTES, "the stores still take {} bytes", contents.bytes());
    assert_eq!(node.read(&kept.key).await, "kept-text");
}

/// A paste of almost full size, whose title and every piece of whose text can be searched for.
pub struct Secret {
    name: String,
    pub paste: Uploaded,
}

impl Secret {
    pub async fn upload(node: &Client, name: &str, options: &str) -> Self {
        let name = format!("secret-{name}-");
        let text = name.repeat(MAX_PASTE_BYTES / name.len());
        Self { paste: node.upload_with(&format!("title={name}&{options}"), text).await, name }
    }

    /// The stores that hold any of it.
    pub fn traces<'a>(&self, contents: &'a Contents) -> Vec<&'a str> {
        let mut stores: Vec<_> = contents.holding(&self.name).iter().filter_map(|at| at.split('/').next()).collect();
        stores.sort_unstable();
        stores.dedup();
        stores
    }
}

async fn writer_catches_up(deployment: &Deployment) {
    until("the paste writer has caught up", async || deployment.consumer("paste-writer").await["lag"] == 0).await;
}

/// As `kafka-consumer-groups --reset-offsets` would.
async fn rewind_the_writer(deployment: &Deployment) {
    let log = deployment.stores().await.log;
    let mut member = log.subscribe(Topic::Pastes, "paste-writer").await.unwrap();
    let mut partitions = Vec::new();
    until("the group gives us its partitions", async || {
        if let Polled::Assigned(assigned) = member.poll(Duration::from_secs(1)).await.unwrap() {
            partitions = assigned;
        }
        !partitions.is_empty()
    })
    .await;
    member.commit(&partitions.iter().map(|&partition| (partition, 0.into())).collect()).await.unwrap();
    member.leave().await;
    assert_eq!(log.committed(Topic::Pastes, "paste-writer").await.unwrap().values().map(|it| it.offset).max(), Some(0));
}
