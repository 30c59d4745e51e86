//! One seeded client. It uploads small pastes, and now and then reads, edits, deletes or burns one, uploads files, or
//! posts a batch.

use std::time::Duration;

use rand::prelude::*;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use spillway_domain::stores::log::Topic;
use tokio::time::{Instant, sleep};

use super::history::{Disruption, Fate, Finding, History, Paste, Revision, Shape};
use super::{Board, GONE_WITHIN};
use crate::support::{Client, Reply};

const ITEMS_A_BATCH: usize = 20;
const REST_AFTER_FAILURE: Duration = Duration::from_millis(100);
const SLOW_AFTER: Duration = Duration::from_secs(5);

pub struct Visitor {
    number: usize,
    rng: StdRng,
    producer_key: String,
    board: Board,
    /// The node that it keeps to, in place of the board's.
    own_node: Option<Client>,
    last_batch: Option<Batch>,
}

struct Batch {
    topic: Topic,
    idempotency_key: Option<String>,
    items: Value,
    /// How often the clients had rested when it was first sent.
    rests: usize,
}

struct Made {
    key: String,
    first: Revision,
    delete_token: String,
}

impl Visitor {
    pub fn new(number: usize, seed: u64, producer_key: &str, board: Board, own_node: Option<Client>) -> Self {
        Self {
            number,
            rng: StdRng::seed_from_u64(seed),
            producer_key: producer_key.to_owned(),
            board,
            own_node,
            last_batch: None,
        }
    }

    pub async fn run(mut self) {
        let awaited = usize::from(self.own_node.is_none());
        for step in 0u64.. {
            self.board.subscribe().wait_for(|state| state.history.pastes.len() < state.quota).await.unwrap();
            self.board.send_modify(|state| state.busy += awaited);
            let name = format!("client-{}-step-{step}", self.number);
            let text = format!("{name} é\r\n").repeat(self.rng.random_range(1..=8));
            let plain = Revision::new(text.clone(), Shape::Text);
            match self.rng.random_range(0..100) {
                0..3 => self.delete(plain).await,
                3..6 => self.burn(plain).await,
                6..11 => self.upload_until_acknowledged(&name, plain).await,
                11..16 => self.post(Topic::Events, &name, false).await,
                16..20 => self.post(Topic::Events, &name, true).await,
                20..23 => self.post(Topic::Logs, &name, true).await,
                23..28 => self.read_back(plain).await,
                28..31 => self.read_back(Revision::new(text, Shape::Files)).await,
                31..33 => self.read_back(Revision::new(text, Shape::LargeFiles)).await,
                33..38 => self.edit(plain).await,
                _ => self.upload(plain, false).await.map(drop),
            };
            self.board.send_modify(|state| state.busy -= awaited);
        }
    }

    // Each of these gives `None` where the deployment did not acknowledge a step.

    async fn upload(&self, first: Revision, burn: bool) -> Option<Made> {
        let request = |node: &Client| upload_request(node, &first, burn);
        let reply = self.send(201, request).await?;
        Some(self.note_upload(&reply, first, burn))
    }

    async fn upload_until_acknowledged(&self, idempotency_key: &str, first: Revision) -> Option<()> {
        let request = |node: &Client| upload_request(node, &first, false).header("idempotency-key", idempotency_key);
        let reply = loop {
            if let Some(reply) = self.send(201, request).await {
                break reply;
            }
        };
        let made = self.note_upload(&reply, first.clone(), false);
        let repeated = self.send(201, request).await?.json();
        self.require(repeated["key"] == made.key, || Finding::Duplicated(format!("{} as {repeated}", made.key)))
    }

    async fn read_back(&self, first: Revision) -> Option<()> {
        let made = self.upload(first, false).await?;
        self.read(&made.first, &made.key, "").await
    }

    async fn burn(&self, first: Revision) -> Option<()> {
        let made = self.upload(first, true).await?;
        self.note_fate(&made, Fate::InDoubt);
        let path = format!("/raw/{}", made.key);
        // A balancer repeats a read whose node died, perhaps after it had burnt the paste.
        let excused = self.is_balanced().then_some(404);
        let reply = self.send_excusing(200, excused, |node| node.request(Method::GET, &path)).await?;
        self.require(reply.body == made.first.text, || {
            Finding::WrongAnswer(format!("{path} reads {:.200}", reply.text()))
        })?;
        self.confirm_gone(&made).await
    }

    async fn delete(&self, first: Revision) -> Option<()> {
        self.delete_made(self.upload(first, false).await?).await
    }

    /// Edits a paste twice, and then removes one of its revisions, or all of it.
    async fn edit(&mut self, first: Revision) -> Option<()> {
        let made = self.upload(first, false).await?;
        let path = format!("/api/v1/pastes/{}", made.key);
        for number in [2, 3] {
            let shape =
                *[Shape::Text, Shape::Text, Shape::Text, Shape::Files, Shape::LargeFiles].choose(&mut self.rng)?;
            let revision = Revision::new(format!("{number} {}", made.first.text), shape);
            self.note(|history| history.edits += 1);
            self.note_revisions(&made, |all| all.push(Revision { fate: Fate::InDoubt, ..revision.clone() }));
            let request = |node: &Client| with_content(node.request(Method::PUT, &path), &revision);
            let reply = self.send(200, |node| request(node).header("x-token", &made.delete_token)).await?.json();
            self.require(reply["revision"] == number, || Finding::WrongAnswer(reply.to_string()))?;
            self.note_revisions(&made, |all| all[number - 1].fate = Fate::Kept);
            self.read(&revision, &made.key, &format!("?revision={number}")).await?;
        }
        let number @ 1.. = self.rng.random_range(0..=3) else { return self.delete_made(made).await };
        self.note_revisions(&made, |all| all[number - 1].fate = Fate::InDoubt);
        let path = format!("{path}?revision={number}");
        self.send(204, |node| node.request(Method::DELETE, &path).header("x-token", &made.delete_token)).await?;
        self.note_revisions(&made, |all| all[number - 1].fate = Fate::Removed);
        Some(())
    }

    async fn delete_made(&self, made: Made) -> Option<()> {
        self.note_fate(&made, Fate::InDoubt);
        let path = format!("/api/v1/pastes/{}", made.key);
        self.send(204, |node| node.request(Method::DELETE, &path).header("x-token", &made.delete_token)).await?;
        if self.is_balanced() {
            self.note_fate(&made, Fate::Removed);
            sleep(GONE_WITHIN).await;
        }
        self.confirm_gone(&made).await
    }

    /// Posts a batch until it is acknowledged, and once more. Then it repeats the batch before, which may by now lie on
    /// the other side of a kill or a rebalance.
    async fn post(&mut self, topic: Topic, name: &str, has_key: bool) -> Option<()> {
        let names: Vec<String> = (0..ITEMS_A_BATCH).map(|index| format!("{name}-{index}")).collect();
        let item = |name| match topic {
            Topic::Logs => json!({ "message": name }),
            _ => json!({ "kind": "visit", "target": name, "event_id": (!has_key).then_some(name) }),
        };
        let (items, rests) = (names.iter().map(item).collect(), self.board.borrow().rests);
        let batch = Batch { topic, idempotency_key: has_key.then(|| name.to_owned()), items, rests };
        let reply = loop {
            if let Some(reply) = self.send_batch(&batch).await {
                break reply.json();
            }
        };
        self.require(reply["accepted"] == ITEMS_A_BATCH, || Finding::WrongAnswer(reply.to_string()))?;
        self.note(|history| if topic == Topic::Logs { &mut history.lines } else { &mut history.events }.extend(names));
        self.send_batch(&batch).await;
        let earlier = self.last_batch.replace(batch).filter(|earlier| earlier.rests == rests)?;
        self.send_batch(&earlier).await.map(drop)
    }

    async fn send_batch(&self, Batch { topic, idempotency_key, items, .. }: &Batch) -> Option<Reply> {
        let request = |node: &Client| {
            let request = node.request(Method::POST, &format!("/api/v1/{topic}")).bearer_auth(&self.producer_key);
            idempotency_key.iter().fold(request.json(items), |request, key| request.header("idempotency-key", key))
        };
        self.send(202, request).await
    }

    async fn read(&self, revision: &Revision, key: &str, query: &str) -> Option<()> {
        for (path, text) in revision.reads(key, query) {
            let reply = self.send(200, |node| node.request(Method::GET, &path)).await?;
            self.require(reply.body == text, || Finding::WrongAnswer(format!("{path} reads {:.200}", reply.text())))?;
        }
        Some(())
    }

    async fn confirm_gone(&self, made: &Made) -> Option<()> {
        self.note_fate(made, Fate::Removed);
        self.send(404, |node| node.request(Method::GET, &format!("/raw/{}", made.key))).await.map(drop)
    }

    async fn send(&self, expected: u16, request: impl Fn(&Client) -> RequestBuilder) -> Option<Reply> {
        self.send_excusing(expected, None, request).await
    }

    /// Under a fault a node may stay silent, or answer 503 with `Retry-After`. Any other surprise is a finding.
    async fn send_excusing(
        &self,
        expected: u16,
        excused: Option<u16>,
        request: impl Fn(&Client) -> RequestBuilder,
    ) -> Option<Reply> {
        let node = self.board.subscribe().wait_for(|state| state.node.is_some()).await.unwrap().node.clone()?;
        let (node, begun) = (self.own_node.clone().unwrap_or(node), Instant::now());
        let outcome = Reply::to(request(&node)).await;
        let is_balanced = self.is_balanced();
        let failure = match &outcome {
            Ok(reply) if reply.status == expected => None,
            Ok(reply) => Some(reply.status.to_string()),
            Err(_) => Some("no reply".into()),
        };
        if is_balanced && (failure.is_some() || begun.elapsed() > SLOW_AFTER) {
            self.note(|history| history.disruptions.push(Disruption { ended: Instant::now(), failure }));
        }
        match outcome {
            Ok(reply) if reply.status == expected => return Some(reply),
            Ok(reply) if reply.status == 503 && reply.headers.contains_key("retry-after") => {
                self.note(|history| history.refusals += 1);
            }
            // A balancer says 502 for a node that stayed silent.
            Ok(reply) if Some(reply.status) == excused || (is_balanced && reply.status == 502) => {
                self.note(|history| history.silences += 1);
            }
            Ok(reply) => {
                let finding = Finding::WrongAnswer(format!("{:?} got {reply:?}, not {expected}", request(&node)));
                self.note(|history| history.findings.push(finding));
            }
            Err(error) => self.board.send_modify(|state| {
                state.history.silences += 1;
                // The node has crashed, and its port may go to anyone.
                state.node.take_if(|current| error.is_connect() && current.url == node.url);
            }),
        }
        sleep(REST_AFTER_FAILURE).await;
        None
    }

    fn is_balanced(&self) -> bool {
        self.own_node.is_none() && self.board.borrow().is_balanced
    }

    fn note_upload(&self, reply: &Reply, first: Revision, burns: bool) -> Made {
        let reply = reply.json();
        let key = reply["key"].as_str().unwrap().to_owned();
        let paste =
            Paste { id: reply["paste_id"].as_i64().unwrap(), revisions: vec![first.clone()], burns, fate: Fate::Kept };
        self.note(|history| {
            if history.pastes.insert(key.clone(), paste).is_some() {
                history.findings.push(Finding::Duplicated(format!("the key {key} was given out twice")));
            }
        });
        Made { key, first, delete_token: reply["delete_token"].as_str().unwrap().to_owned() }
    }

    fn note_fate(&self, made: &Made, fate: Fate) {
        self.note(|history| history.pastes.get_mut(&made.key).unwrap().fate = fate);
    }

    fn note_revisions(&self, made: &Made, change: impl FnOnce(&mut Vec<Revision>)) {
        self.note(|history| change(&mut history.pastes.get_mut(&made.key).unwrap().revisions));
    }

    fn require(&self, holds: bool, finding: impl FnOnce() -> Finding) -> Option<()> {
        if !holds {
            self.note(|history| history.findings.push(finding()));
        }
        holds.then_some(())
    }

    fn note(&self, change: impl FnOnce(&mut History)) {
        self.board.send_modify(|state| change(&mut state.history));
    }
}

fn upload_request(node: &Client, first: &Revision, burn: bool) -> RequestBuilder {
    with_content(node.request(Method::POST, &format!("/api/v1/pastes?burn={burn}")), first)
}

fn with_content(request: RequestBuilder, revision: &Revision) -> RequestBuilder {
    if revision.shape == Shape::Text {
        return request.json(&json!({ "text": revision.text }));
    }
    let add = |form: Form, (name, text)| form.part("file", Part::text(text).file_name(name));
    request.multipart(revision.files().into_iter().fold(Form::new(), add))
}
