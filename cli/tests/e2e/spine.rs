//! The main job: a paste goes in, reads back at once, and is counted in the lake.

use crate::support::Site;

on_both_profiles!(a_paste_reads_back_and_is_counted);

async fn a_paste_reads_back_and_is_counted(site: Site) {
    let node = site.start(["up"]).await;
    let paste = node.upload("Hello").await;
    assert_eq!(node.read(&paste.key).await, "Hello");
    node.stop().await;
    site.run(["maintain"]).await;
    site.drained().await;
    assert_eq!((site.count("pastes").await, site.count("events").await), (1, 1));
}
