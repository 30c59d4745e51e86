//! Hot and random reads of a node alone, on the embedded stores. It has no workers and no query engine, so it rebuilds
//! quickly: tune the read path here, and then confirm with `compose/stack bench reads`, which counts the workers too.

#[allow(dead_code)]
#[path = "../tests/api/fake_lake.rs"]
mod fake_lake;

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use spillway_domain::Stores;
use spillway_domain::lifecycle::{Unstored, into_packs, store_pack};
use spillway_domain::paste::Paste;
use spillway_domain::services::Services;
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::stores::log::Topic;
use spillway_ingest_api::{NodeRole, serve};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PASTES: usize = 100_000;
const PASTE_BYTES: usize = 4096;
const AT_ONCE: usize = 64;
const RANDOM_PATH: &str = r#"
local requests = {}
function init(arguments)
  for path in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format(nil, path) end
end
function request() return requests[math.random(#requests)] end
"#;

fn main() {
    // Before any thread starts, so that all of them keep to core 0 and the runtimes size themselves for it.
    let pin = ["--cpu-list", "--pid", "0", &std::process::id().to_string()];
    assert!(std::process::Command::new("taskset").args(pin).output().unwrap().status.success());
    tokio::runtime::Runtime::new().unwrap().block_on(run());
}

async fn run() {
    let folder = tempfile::tempdir().unwrap();
    let mut settings = Settings { data_dir: folder.path().join("data"), ..Settings::default() };
    settings.limits.enabled = false;
    let stores = spillway_backends::init(&settings).await.unwrap();
    let lake = Arc::new(fake_lake::FakeLake::default());
    let services = Services { statistics: lake.clone(), sql: lake.clone(), pipeline: lake };
    let (listener, stop) = (TcpListener::bind("127.0.0.1:0").unwrap(), CancellationToken::new());
    let url = format!("http://{}", listener.local_addr().unwrap());

    let measuring = async {
        let _then_stop = stop.drop_guard_ref();
        upload(&url).await;
        let paths = pack(&stores).await;
        let file = |name: &str, text: &str| {
            let path = folder.path().join(name);
            std::fs::write(&path, text).map(|()| path).unwrap()
        };
        let (script, list) = (file("random.lua", RANDOM_PATH), file("paths", &paths.join("\n")));
        println!("hot: {}", wrk(&[Path::new(&format!("{url}{}", paths[0]))]).await);
        println!("random: {}", wrk(&[Path::new("--script"), &script, Path::new(&url), &list]).await);
    };
    tokio::join!(serve(listener, NodeRole::All, stores.clone(), services, &settings, stop.clone()), measuring)
        .0
        .unwrap();
}

async fn upload(url: &str) {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let upload = |number: usize| client.post(url).body(format!("{number:PASTE_BYTES$}")).send();
    let replies = stream::iter(0..PASTES).map(upload).buffer_unordered(AT_ONCE);
    replies.for_each(async |reply| assert!(reply.unwrap().status().is_success())).await;
}

/// Does the paste writer's work, and returns the path of each paste's bytes.
async fn pack(stores: &Stores) -> Vec<String> {
    let (mut scan, mut paths) = (stores.log.scan(Topic::Pastes, 0, 0..PASTES as i64), Vec::new());
    while let Some(records) = scan.next().await.unwrap() {
        let decode = |payload: &Bytes, position| {
            let (paste, body) = Paste::decode(payload).unwrap();
            Unstored { row: PasteRow::new(paste, position), body }
        };
        for pack in into_packs(records.iter().map(|record| decode(&record.payload, record.position)).collect()) {
            store_pack(stores, &pack, AT_ONCE).await.unwrap();
            paths.extend(pack.iter().map(|it| format!("/raw/{}", it.row.paste.link)));
        }
    }
    paths
}

/// Ten seconds of load from core 1, and wrk's line with its rate.
async fn wrk(arguments: &[&Path]) -> String {
    let mut wrk = Command::new("taskset");
    let output = wrk.args(["--cpu-list", "1", "wrk", "-t1", "-c64", "-d10s"]).args(arguments).output().await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && !printed.contains("Non-2xx") && !printed.contains("Socket errors"),
        "{output:?}"
    );
    printed.lines().find(|line| line.starts_with("Requests/sec")).unwrap().to_owned()
}
