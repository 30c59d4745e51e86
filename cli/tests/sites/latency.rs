//! What the distance between the sites adds to an upload, and what the setting `site` saves.

use std::time::Duration;

use tokio::time::Instant;

use crate::network::{Network, ROUND_TRIP, address};
use crate::site::Site;
use crate::support::{Client, Deployment};

const PASTE_BYTES: usize = 4096;
/// For each node. The first uploads warm up its connections and the JVMs.
const WARM_UP_UPLOADS: usize = 60;
const TIMED_UPLOADS: usize = 30;

pub async fn report(install: &Deployment, network: &Network, sites: &[Site]) {
    let writers: Vec<&Client> = sites.iter().map(|site| &site.writer).collect();
    let listen = format!("{}:0", address(sites[0].number));
    let unaware = install.command(["api", "--listen", &listen]);
    let unaware = sites[0].inside(unaware).start().await;

    network.delay(Duration::ZERO);
    time(&[&writers[..], &[&unaware]].concat(), "", WARM_UP_UPLOADS).await;
    for round_trip in [Duration::ZERO, ROUND_TRIP] {
        network.delay(round_trip);
        for visibility in ["unlisted", "public"] {
            let options = format!("visibility={visibility}");
            println!("  {round_trip:?} apart, {visibility}: {}", time(&writers, &options, TIMED_UPLOADS).await);
        }
    }
    println!("  without `site`, unlisted: {}", time(&[&unaware], "visibility=unlisted", 3 * TIMED_UPLOADS).await);
    unaware.stop().await;
}

/// One upload at a time.
async fn time(nodes: &[&Client], options: &str, each: usize) -> String {
    let mut times = Vec::new();
    for node in nodes.iter().cycle().take(each * nodes.len()) {
        let begun = Instant::now();
        node.upload_with(options, vec![b'x'; PASTE_BYTES]).await;
        times.push(begun.elapsed());
    }
    times.sort();
    format!("median {:.0?}, 90th percentile {:.0?}", times[times.len() / 2], times[times.len() * 9 / 10])
}
