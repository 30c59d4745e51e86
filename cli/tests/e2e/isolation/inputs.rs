//! Work whose cost must not grow faster than its input.

use bytes::Bytes;
use spillway_domain::stores::log::Topic;

use crate::support::{Deployment, lock_database};

#[tokio::test(flavor = "multi_thread")]
async fn a_row_of_fifteen_million_commas_is_refused_in_little_memory() {
    let deployment = Deployment::empty().await;
    let peak_mib = async |commas: usize| {
        let file = deployment.write("wide.csv", format!("a,b\n1,2\n{}3\n", ",".repeat(commas)));
        let import = deployment.command(["import", &file, "--table", "wide"]).behind(&["time", "--format=%M"]);
        let said = import.capped().fails().await;
        assert!(said.contains("line 3"), "{said}");
        said.lines().next_back().unwrap().parse::<u64>().unwrap() >> 10
    };
    let (narrow, wide) = (peak_mib(5).await, peak_mib(15_000_000).await);
    assert!(wide < narrow + 150, "{wide} MiB, against {narrow} for a short row");
}

/// SQLite searches its list of free pages for each one that it gives back, so a long list makes a trim quadratic.
#[tokio::test(flavor = "multi_thread")]
async fn a_trim_of_the_embedded_log_never_leaves_a_long_list_of_free_pages() {
    const MIB: usize = 100;
    let deployment = Deployment::empty().await;
    let log = deployment.stores().await.log;
    for _ in 0..MIB {
        log.append_all(Topic::Logs, vec![Bytes::from(vec![b'x'; 1 << 16]); 16]).await.unwrap();
    }
    log.trim(Topic::Logs, &[(0, 16 * MIB as i64)].into()).await.unwrap();

    let free = "SELECT freelist_count * page_size >> 20 FROM pragma_freelist_count, pragma_page_size";
    let free_mib: i64 = lock_database(&deployment, "log/logs.db").query_row(free, [], |row| row.get(0)).unwrap();
    assert!(free_mib <= 20, "{free_mib} MiB are on the list");
}
