//! nginx, tuned to serve one file from the server's core, with an access log.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use tokio::net::TcpStream;

use crate::support::{Client, Deployment, Process, eventually, free_address};
use crate::wrk::ON_THE_SERVERS_CORE;

pub struct Nginx {
    process: Process,
    /// The file's.
    pub url: String,
}

impl Nginx {
    pub async fn serve(text: &str) -> Self {
        let deployment = Deployment::embedded();
        let (address, folder) = (free_address(), deployment.path("").display().to_string());
        std::fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        deployment.write("paste", text);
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
        let arguments = ["-e", "stderr", "-p", &folder, "-c", &deployment.write("nginx.conf", configuration)];
        let process = deployment.program("nginx").behind(&ON_THE_SERVERS_CORE).args(arguments).spawn();
        eventually("nginx listens", async || TcpStream::connect(address).await).await;
        let url = format!("http://{address}/paste");
        assert_eq!(Client::new(&url).get("").await.expect(200).text(), text);
        Self { process, url }
    }

    pub async fn stop(self) {
        self.process.stop().await;
    }
}
