//! A hot paste on one core, with every read reaching the lake, beside nginx serving the same bytes from a file.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use tokio::net::TcpStream;

use crate::report::{ROUNDS, Report, over};
use crate::support::{Client, Process, Site, eventually, free_address};
use crate::wrk::{Load, ON_THE_SERVERS_CORE};

pub const PASTE: [u8; 4096] = [b'x'; 4096];
const CONNECTIONS: u64 = 64;

pub async fn run(report: &mut Report) {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push((spillway().await, nginx().await));
    }
    report.figure("Hot 4 KiB paste, one core", over(&rounds, |(ours, _)| *ours), "reads/s");
    report.figure("The same from nginx", over(&rounds, |(_, theirs)| *theirs), "reads/s");
    report.at_least("Hot paste, times nginx", over(&rounds, |(ours, theirs)| ours / theirs), 0.7);
}

async fn spillway() -> f64 {
    let site = Site::embedded().with("lake.commit_every", "1s");
    let node = site.command(["up"]).behind(&ON_THE_SERVERS_CORE).start().await;
    let paste = node.upload(PASTE.to_vec()).await;
    let load = Load::run(&site, &format!("{}/raw/{}", node.url, paste.key), CONNECTIONS, "").await;
    node.stop().await;
    site.run(["maintain"]).await;
    let counted = site.count("events WHERE kind = 'read'").await;
    assert!(load.answered().contains(&counted), "the lake has {counted} reads of {:?}", load.answered());
    load.rate()
}

async fn nginx() -> f64 {
    let site = Site::embedded();
    let (nginx, url) = start_nginx(&site).await;
    assert_eq!(Client::new(&url).get("/paste").await.expect(200).body, &PASTE[..]);
    let load = Load::run(&site, &format!("{url}/paste"), CONNECTIONS, "").await;
    nginx.stop().await;
    load.rate()
}

async fn start_nginx(site: &Site) -> (Process, String) {
    let (address, folder) = (free_address(), site.path("").display().to_string());
    std::fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    site.write("paste", PASTE);
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {it};"));
    let configuration = format!(
        "daemon off; worker_processes 1; pid nginx.pid; events {{}}
         http {{
           sendfile on; tcp_nopush on; open_file_cache max=16; keepalive_requests 100000000;
           access_log access.log combined buffer=64k; {}
           server {{ listen {address}; root {folder}; }}
         }}",
        temporary.concat()
    );
    let arguments = ["-e", "stderr", "-p", &folder, "-c", &site.write("nginx.conf", configuration)];
    let nginx = site.program("nginx").behind(&ON_THE_SERVERS_CORE).args(arguments).spawn();
    eventually("nginx listens", async || TcpStream::connect(address).await).await;
    (nginx, format!("http://{address}"))
}
