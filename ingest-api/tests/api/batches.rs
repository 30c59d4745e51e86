//! How a body is cut into items. Events and logs share this, so these post logs.

use std::collections::HashSet;
use std::io::Write;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use spillway_domain::accounts::Role;
use spillway_domain::stores::log::{Offsets, Topic};
use spillway_schemas::Identity;

use crate::app::{MIB, Reply, SendExt, TestApp, gzip};
use crate::faults::Fault;

pub struct Producer {
    pub app: TestApp,
    api_key: String,
    topic: Topic,
}

pub struct Outcome {
    /// The records that this post added.
    pub rows: Vec<Value>,
    pub rejected: Vec<(usize, String)>,
    /// What the log has of each of those.
    pub payloads: Vec<Option<String>>,
}

impl Producer {
    pub async fn of(topic: Topic) -> Self {
        let app = TestApp::start().await;
        Self { api_key: app.user("app", Role::Producer).await, app, topic }
    }

    pub async fn send(&self, body: impl Into<Vec<u8>>, encoding: &str) -> Reply {
        self.send_with(body, "content-encoding", encoding).await
    }

    pub async fn send_with(&self, body: impl Into<Vec<u8>>, header: &str, value: &str) -> Reply {
        let request = self.app.post(&format!("/api/v1/{}", self.topic)).bearer_auth(&self.api_key);
        request.header(header, value).body(body.into()).reply().await
    }

    pub async fn post_with(&self, body: impl Into<Vec<u8>>, header: &str, value: &str) -> Outcome {
        self.outcome(self.send_with(body, header, value).await).await
    }

    pub async fn post(&self, body: impl Into<Vec<u8>>) -> Outcome {
        self.outcome(self.send(body, "identity").await).await
    }

    async fn outcome(&self, reply: Reply) -> Outcome {
        let (report, rows) = (reply.is(202).json(), self.app.rows(self.topic).await);
        assert_eq!(report["accepted"], rows.len());
        let rejects = self.app.rejects(self.topic).await;
        let logged = rejects.iter().map(|reject| json!({"index": reject.batch_index, "cause": reject.cause}));
        assert_eq!(report["rejected"], logged.collect::<Value>());
        let held = self.app.stores.log.describe(self.topic).await.unwrap().held;
        let ends: Offsets = held.into_iter().map(|(partition, offsets)| (partition, offsets.end)).collect();
        self.app.stores.log.trim(self.topic, &ends).await.unwrap();
        let reject = |item: &Value| (item["index"].as_u64().unwrap() as usize, item["cause"].as_str().unwrap().into());
        let payloads = rejects.into_iter().map(|reject| reject.payload).collect();
        Outcome { rows, payloads, rejected: report["rejected"].as_array().unwrap().iter().map(reject).collect() }
    }

    /// Posts the items as JSON Lines, and expects each to be rejected with a mention of its cause.
    pub async fn rejects(&self, items: &[(&str, &str)]) {
        let outcome = self.post(items.iter().map(|(item, _)| *item).collect::<Vec<_>>().join("\n")).await;
        assert_eq!((outcome.rows, outcome.rejected.len()), (vec![], items.len()));
        for ((item, expected), (_, cause)) in items.iter().zip(&outcome.rejected) {
            assert!(cause.contains(expected), "{item:.100} got {cause:?}");
        }
    }
}

impl Outcome {
    pub fn column(&self, name: &str) -> Vec<Value> {
        self.rows.iter().map(|row| row[name].clone()).collect()
    }

    fn rejected_indexes(&self) -> Vec<usize> {
        self.rejected.iter().map(|(index, _)| *index).collect()
    }
}

fn nested(depth: usize) -> String {
    format!(r#"{{"message": "[[{{\"", "a": {}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_producer_or_an_admin_may_post() {
    let app = TestApp::start().await;
    let (analyst, admin) = (app.user("ana", Role::Analyst).await, app.user("root", Role::Admin).await);
    for path in ["/api/v1/events", "/api/v1/logs"] {
        app.post(path).body("[]").reply().await.refuses(401, "API key");
        app.post(path).bearer_auth(&analyst).body("[]").reply().await.refuses(403, "`producer`");
        let report = app.post(path).bearer_auth(&admin).body("[]").reply().await.is(202).json();
        assert_eq!(report, json!({"accepted": 0, "rejected": []}));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_item_spoils_no_neighbour_and_nothing_inside_it_passes_for_an_item() {
    let producer = Producer::of(Topic::Logs).await;
    for broken in [
        &b"{\"message\": \"cut"[..],
        b"{\"message\":",
        b"{\"message\": \"x\",",
        b"{\"message\": \"x\"}, \"level\": 3}",
        b"200 {\"message\": \"x\"}",
        b"[INFO] started",
        b"[1, 2]",
        b"null",
        b"{\n  \"message\": oops,\n  \"causes\": [\n    {\"message\": \"inner\"}\n  ]\n}",
        b"{ \"message\": \"outer\", \"cause\":\n  { \"message\": \"inner\" },\n  \"n\": NaN }",
    ] {
        for line_end in ["\n", "\r\n", "\r"] {
            let body = [broken, b"{\"message\": \"a\"}", broken, b"{\"message\": \"b\"}"].join(line_end.as_bytes());
            let outcome = producer.post(&body[..]).await;
            let seen = (outcome.column("message"), outcome.rejected_indexes());
            assert_eq!(seen, (vec![json!("a"), json!("b")], vec![0, 2]), "{}", body.escape_ascii());
            assert_eq!(outcome.payloads[1].as_ref().unwrap().as_bytes(), broken);
        }
    }
    let outcome = producer.post(b"[7, \"\xff\", {\"message\": \"a\"}, [], null]").await;
    assert_eq!((outcome.column("message"), outcome.rejected_indexes()), (vec![json!("a")], vec![0, 1, 3, 4]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_is_no_json_at_all_gets_400_and_stores_nothing() {
    let producer = Producer::of(Topic::Logs).await;
    let line = r#"{"message": "a"}"#;
    for (body, cause) in [
        (b"\r\n\n".to_vec(), "empty"),
        (b"plain\ntext".to_vec(), "not JSON"),
        (format!("[\n{line},\n{line},\n").into(), "not JSON"),
        (gzip(line), "Content-Encoding"),
        (format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect(), "UTF-16"),
        (format!("{line}\n{}", "{\"a\":\n".repeat(100_000)).into(), "never close"),
    ] {
        producer.send(body, "identity").await.refuses(400, cause);
    }
    let whole = gzip(line);
    producer.send(&whole[..whole.len() - 4], "gzip").await.refuses(400, "gzip");
    let frame = zstd::encode_all(line.as_bytes(), 0).unwrap();
    producer.send(&frame[..frame.len() - 4], "zstd").await.refuses(400, "zstd");
    producer.send(frame, "identity").await.refuses(400, "Content-Encoding: zstd");
    producer.send(line, "br").await.refuses(415, "zstd");
    producer.app.assert_nothing_stored().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_is_at_most_16_mib_however_small_its_gzip() {
    let producer = Producer::of(Topic::Logs).await;
    let bomb = gzip(vec![b' '; MIB]).repeat(1024);
    producer.send(bomb, "gzip").await.refuses(413, "16 MiB");
    let mut full = br#"{"message": "a"}"#.to_vec();
    full.resize(16 * MIB + 1, b'\n');
    producer.send(&full[..], "identity").await.refuses(413, "16 MiB");
    assert_eq!(producer.post(&full[..16 * MIB]).await.rows.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn zstd_and_deflate_are_undone_within_the_same_limit_and_a_small_window() {
    let producer = Producer::of(Topic::Logs).await;
    let line = br#"{"message": "a"}"#;
    let frame = |bytes: &[u8], window_log| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(window_log).and_then(|()| encoder.write_all(bytes)).unwrap();
        encoder.finish().unwrap()
    };
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    zlib.write_all(line).unwrap();
    assert_eq!(
        producer.post_with(frame(line, 23).repeat(2), "content-encoding", "zstd").await.column("message"),
        ["a"; 2]
    );
    assert_eq!(
        producer.post_with(zlib.finish().unwrap(), "content-encoding", "deflate").await.column("message"),
        ["a"]
    );
    producer.send(frame(line, 24), "zstd").await.refuses(400, "window of at most 8 MiB");
    producer.send(frame(&vec![b' '; MIB], 20).repeat(100_000), "zstd").await.refuses(413, "16 MiB");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idempotency_key_gives_the_same_ids_only_to_the_same_body_from_the_same_producer() {
    for (topic, item) in [(Topic::Events, r#"{"kind": "like"}"#), (Topic::Logs, "{}")] {
        let producer = Producer::of(topic).await;
        let other = producer.app.user("other", Role::Producer).await;
        let path = format!("/api/v1/{topic}");
        let (ours, body) = (&producer.api_key, format!("{item}\n{item}\n0\n"));
        let longer = format!("{body}{item}");
        let mut distinct = Vec::new();
        for (api_key, key, body) in
            [(ours, "a", &body), (ours, "a", &body), (ours, "b", &body), (&other, "a", &body), (ours, "a", &longer)]
        {
            producer
                .app
                .post(&path)
                .bearer_auth(api_key)
                .header("idempotency-key", key)
                .body(body.clone())
                .reply()
                .await
                .is(202);
            let records = producer.app.records(topic).await;
            distinct.push(
                records.iter().map(|it| format!("{:?}", Identity::of(it).unwrap())).collect::<HashSet<_>>().len(),
            );
        }
        assert_eq!(distinct, [3, 3, 6, 9, 13], "{topic}");
        producer.send_with(item, "idempotency-key", &"k".repeat(256)).await.refuses(400, "255 bytes");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_item_is_at_most_1_mib_and_64_deep() {
    let producer = Producer::of(Topic::Logs).await;
    let sized = |bytes: usize| format!(r#"{{"message":"{}"}}"#, "x".repeat(bytes - 14));
    let wide = format!("{{{}\"message\": \"\"}}", (0..4096).map(|n| format!("\"{n}\": 0,")).collect::<String>());
    assert_eq!(producer.post(format!("[{},{}]", sized(MIB), nested(64))).await.rows.len(), 2);
    let (long, deep, abyss) = (sized(MIB + 1), nested(65), nested(10_000));
    producer.rejects(&[(&long, "1 MiB"), (&deep, "64 deep"), (&abyss, "64 deep"), (&wide, "4096 members")]).await;
    // With no bracket besides those that nest.
    producer.rejects(&[(&deep.replace("[[{", ""), "64 deep")]).await;
    producer.send("[".repeat(10_000), "identity").await.refuses(400, "not JSON");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_rejects_gets_a_bounded_reply_that_counts_them_all() {
    let producer = Producer::of(Topic::Logs).await;
    let report = producer.send("0\n".repeat(30_000) + r#"{"message": "a"}"#, "identity").await.is(202).json();
    assert_eq!(report["rejected"].as_array().unwrap().len(), 10_000);
    assert_eq!([&report["accepted"], &report["more_rejected"]], [1, 20_000]);
    assert_eq!(producer.app.rejects(Topic::Logs).await.len(), 30_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_is_acknowledged_only_once_the_log_has_it() {
    let producer = Producer::of(Topic::Logs).await;
    producer.app.faults.set("log.append_all", Fault::Down);
    producer.send(r#"{"message": "a"}"#, "identity").await.refuses(503, "unavailable");
}

fn samples<S: Strategy>(count: usize, strategy: S) -> Vec<S::Value> {
    let mut seeded = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut seeded).unwrap().current()).collect()
}

fn log_lines() -> impl Strategy<Value = Vec<Value>> {
    let text = || r#"([\[\]{}",:\\ \n\r]|\PC){0,12}"#;
    let leaf = prop_oneof![text().prop_map(Value::from), any::<i64>().prop_map(Value::from), Just(Value::Null)];
    let extra = leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            inner.prop_map(|value| json!({"message": "inner", "value": value})),
        ]
    });
    prop::collection::vec(
        (text(), extra).prop_map(|(message, extra)| json!({"message": message, "extra": extra})),
        1..8,
    )
}

fn messages(lines: &[Value]) -> Vec<Value> {
    lines.iter().map(|line| line["message"].clone()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn any_batch_reads_the_same_in_every_layout() {
    let producer = Producer::of(Topic::Logs).await;
    let separator = prop::sample::select(vec!["\n", "\r\n", "\n \n\n", "", " ", ",\n", "\n\u{feff}", "in an array"]);
    for (lines, separator, [pretty, marked], cut) in samples(150, (log_lines(), separator, any::<[bool; 2]>(), 0..400))
    {
        let items: Vec<_> =
            lines.iter().map(|line| if pretty { format!("{line:#}") } else { line.to_string() }).collect();
        let text =
            if separator == "in an array" { format!("[{}]\n", items.join(" , ")) } else { items.join(separator) };
        let body = if marked { format!("\u{feff}{text}") } else { text }.into_bytes();
        let reply = match body.split_at_checked(cut as usize) {
            Some((head, tail)) => producer.send([gzip(head), gzip(tail)].concat(), "gzip").await,
            None => producer.send(&body[..], "identity").await,
        };
        let outcome = producer.outcome(reply).await;
        assert_eq!(
            (outcome.column("message"), &outcome.rejected),
            (messages(&lines), &vec![]),
            "{}",
            body.escape_ascii()
        );
        for (line, fields) in lines.iter().zip(outcome.column("fields")) {
            assert_eq!(
                serde_json::from_str::<Value>(fields.as_str().unwrap()).unwrap(),
                json!({"extra": line["extra"]})
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_line_cut_short_is_rejected_alone_at_its_index() {
    let producer = Producer::of(Topic::Logs).await;
    for (mut lines, [which, length]) in samples(150, (log_lines(), any::<[prop::sample::Index; 2]>())) {
        let victim = which.index(lines.len());
        lines.push(json!({"message": "last"}));
        let mut items: Vec<_> = lines.iter().map(|line| line.to_string().into_bytes()).collect();
        let kept = 1 + length.index(items[victim].len() - 1);
        items[victim].truncate(kept);
        lines.remove(victim);
        let body = items.join(&b'\n');
        let outcome = producer.post(&body[..]).await;
        let seen = (outcome.column("message"), outcome.rejected_indexes());
        assert_eq!(seen, (messages(&lines), vec![victim]), "{}", body.escape_ascii());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_noise_gets_400_or_a_report_that_matches_the_log() {
    let producer = Producer::of(Topic::Logs).await;
    let tokens: Vec<&[u8]> = vec![
        b"{",
        b"}",
        b"[",
        b"]",
        b"\"",
        b"\\",
        b":",
        b",",
        b"\n",
        b" ",
        b"1",
        b"\xff",
        b"\x0c",
        br#"{"message":""}"#,
    ];
    for noise in samples(300, prop::collection::vec(prop::sample::select(tokens), 0..24)) {
        let reply = producer.send(noise.concat(), "identity").await;
        if reply.status == 400 {
            producer.app.assert_nothing_stored().await;
        } else {
            producer.outcome(reply).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn lines_that_were_rejected_as_json_are_no_repeats_when_sent_again_as_text() {
    let producer = Producer::of(Topic::Logs).await;
    for media in ["application/json", "text/plain"] {
        let request = producer.app.post("/api/v1/logs").bearer_auth(&producer.api_key).header("content-type", media);
        request.header("idempotency-key", "k").body("{}\nplain\n").reply().await.is(202);
    }

    let records = producer.app.records(Topic::Logs).await;
    let ids: HashSet<_> = records.iter().map(|record| format!("{:?}", Identity::of(record).unwrap())).collect();
    assert_eq!(ids.len(), 4);
}
