//! HAProxy before the three sites, with the configuration and the script that we ship.

use crate::support::{Client, Deployment, Process, repository};

/// The default of `haproxy.cfg`, which is free in the drill's own namespace.
const URL: &str = "http://127.0.0.1:8080";

pub struct Balancer {
    pub public: Client,
    deployment: Deployment,
    _process: Process,
}

impl Balancer {
    pub fn start(deployment: &Deployment) -> Self {
        let files =
            ["haproxy.cfg", "sites.cfg"].map(|name| ["-f".into(), repository().join("compose/haproxy").join(name)]);
        let haproxy = deployment.program("haproxy").args(files.concat());
        let process = haproxy.env("LB_SOCKET", deployment.path("haproxy.sock")).spawn();
        Self { public: Client::new(URL), deployment: deployment.clone(), _process: process }
    }

    /// `drain` or `ready`.
    pub async fn set(&self, site: &str, state: &str) {
        let script = self.deployment.program(repository().join("compose/haproxy/site")).args([state, site]);
        script.env("LB_SOCKET", self.deployment.path("haproxy.sock")).succeeds().await;
    }
}
