//! Whether a request, or starting, costs more once ten times as many pastes are stored.

use std::time::Instant;

use rand::prelude::*;

use crate::pastes::{self, READS};
use crate::report::{Report, over};
use crate::support::Deployment;
use crate::wrk::ON_THE_SERVERS_CORE;

const PASTES: usize = 20_000;
const GROWTH: usize = 10;
/// Starting takes so little time that it needs more rounds than the others.
const ROUNDS: usize = 9;
const REQUESTS: usize = 200;
const COSTS: [&str; 4] = ["Start-up", "A cold read", "An upload", "A page of the public list"];

struct Install {
    deployment: Deployment,
    paths: Vec<String>,
}

pub async fn run(report: &Report) {
    let (small, large) = (Install::with(PASTES).await, Install::with(PASTES * GROWTH).await);
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        rounds.push((small.millis(round).await, large.millis(round).await));
    }
    for (cost, what) in COSTS.into_iter().enumerate() {
        report.figure(&format!("{what}, with {PASTES} pastes stored"), over(&rounds, |(small, _)| small[cost]), "ms");
        let ratios = over(&rounds, |(small, large)| large[cost] / small[cost]);
        report.at_most("The same with ten times as many, as a multiple", ratios, 1.5);
    }
    for Install { deployment, paths } in [small, large] {
        deployment.run(["maintain"]).await;
        assert_eq!(deployment.count("pastes").await, (paths.len() + ROUNDS * REQUESTS) as u64);
        assert_eq!(deployment.count(READS).await, (ROUNDS * REQUESTS) as u64);
    }
}

impl Install {
    async fn with(count: usize) -> Self {
        let deployment = Deployment::embedded();
        let node = deployment.start(["up"]).await;
        let mut paths = pastes::fill_spillway(&node, count, "visibility=public").await;
        deployment.drained().await;
        node.stop().await;
        deployment.run(["maintain"]).await;
        paths.shuffle(&mut StdRng::seed_from_u64(1));
        Self { deployment, paths }
    }

    /// Each of [`COSTS`], on a new node, one request at a time. No paste is read twice.
    async fn millis(&self, round: usize) -> [f64; 4] {
        let began = Instant::now();
        let node = self.deployment.command(["up"]).behind(&ON_THE_SERVERS_CORE).start().await;
        node.get("/readyz").await.expect(200);
        let start_up = began.elapsed().as_secs_f64() * 1000.0;

        let read = mean_millis(async |n| drop(node.get(&self.paths[round * REQUESTS + n]).await.expect(200))).await;
        let upload = mean_millis(async |n| drop(node.upload(pastes::text(n)).await)).await;
        let mut page = "/api/v1/public".to_owned();
        let list = mean_millis(async |_| {
            let listed = node.get(&page).await.expect(200).json();
            page = format!("/api/v1/public?cursor={}", listed["next"].as_str().unwrap());
        })
        .await;
        node.stop().await;
        [start_up, read, upload, list]
    }
}

async fn mean_millis(mut request: impl AsyncFnMut(usize)) -> f64 {
    let began = Instant::now();
    for number in 0..REQUESTS {
        request(number).await;
    }
    began.elapsed().as_secs_f64() * 1000.0 / REQUESTS as f64
}
