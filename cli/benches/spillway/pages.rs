//! The pages of full-size pastes that are as hard as can be on the highlighter, with raw reads going on meanwhile.

use std::time::{Duration, Instant};

use futures::future::join_all;
use reqwest::Method;
use tokio_util::sync::CancellationToken;

use crate::Report;
use crate::pastes::READS;
use crate::support::{Client, Deployment, Reply};

const PASTE_BYTES: usize = 1 << 20;
/// Ends each paste, so that a page can be seen to hold all of it.
const LAST_WORD: &str = "\nfinis";
const CROWD: usize = 8;

pub async fn run(report: &Report) {
    // By default a node sheds some of eight such pages at once, and this measures the highlighting.
    let deployment = Deployment::embedded().with("api.inflight_bytes", "1GiB");
    let node = deployment.start(["up"]).await;
    let small = node.upload("a small paste").await.key;
    let mut keys = Vec::new();
    for (syntax, pattern) in hard_texts() {
        let mut text = pattern.repeat(PASTE_BYTES / pattern.len() + 1);
        text.replace_range(PASTE_BYTES - LAST_WORD.len().., LAST_WORD);
        keys.push(node.upload_with(&format!("syntax={syntax}"), text).await.key);
    }

    let done = CancellationToken::new();
    let viewing = async {
        let _done = done.drop_guard_ref();
        let mut alone = Duration::ZERO;
        for key in &keys {
            alone = alone.max(view(&node, key).await);
        }
        let mut crowded = Duration::ZERO;
        for crowd in keys.chunks(CROWD) {
            crowded = join_all(crowd.iter().map(|key| view(&node, key))).await.into_iter().fold(crowded, Duration::max);
        }
        (alone, crowded)
    };
    let reading = async {
        let mut waits = Vec::new();
        while !done.is_cancelled() {
            let asked = Instant::now();
            assert_eq!(node.read(&small).await, "a small paste");
            waits.push(asked.elapsed());
        }
        waits
    };
    let ((alone, crowded), waits) = tokio::join!(viewing, reading);
    node.stop().await;
    assert_eq!(deployment.count(READS).await, (waits.len() + 2 * keys.len()) as u64);

    report.at_most("Slowest page of a hard 1 MiB paste, seconds", alone.as_secs_f64(), 2.0);
    report.at_most(&format!("The same with {CROWD} at once, seconds"), crowded.as_secs_f64(), 2.0);
    let rate = waits.len() as f64 / waits.iter().sum::<Duration>().as_secs_f64();
    report.figure("Raw reads meanwhile, one at a time", rate, "reads/s");
    report.at_most("Slowest of those reads, seconds", waits.iter().max().unwrap().as_secs_f64(), 0.25);
}

async fn view(node: &Client, key: &str) -> Duration {
    let asked = Instant::now();
    let page = Reply::to(node.request(Method::GET, &format!("/{key}")).header("accept", "text/html")).await.unwrap();
    let took = asked.elapsed();
    assert!(page.expect(200).text().contains(LAST_WORD.trim()), "the page of {key} lacks the end of its text");
    took
}

/// Each with its syntax, and to be repeated up to the size limit.
fn hard_texts() -> Vec<(&'static str, String)> {
    // Just short enough to be highlighted.
    let line = |piece: &str| piece.repeat(1990 / piece.len()) + "\n";
    vec![
        ("json", "[".into()),
        ("json", line("[")),
        ("rust", include_str!("pages.rs").into()),
        ("cpp", line("a<b::")),
        ("js", line("(a=>")),
        ("ts", line("(<a,")),
        ("bash", line("$(\"")),
        ("yaml", line("a: [")),
        ("html", line("<a b=\"")),
        ("markdown", ">".into()),
        ("markdown", line("*a [_")),
        ("markdown", "```ts\n(<a,(<a,\n```\n".into()),
        ("markdown", line("|a") + &line("|-") + &"|\n".repeat(1000)),
        ("text", "\n".into()),
        ("text", "\"".into()),
        ("text", "\x1b[1;31ma\x1b[4;42mb\x1b[0m".into()),
    ]
}
