//! A real HAProxy, with the configuration that we ship, before one write node and two read nodes.

use std::collections::HashMap;

use reqwest::Method;

use super::node::Node;
use crate::support::{Client, Deployment, Process, Reply, eventually, free_address, repository};

pub struct Fleet {
    pub balancer: Balancer,
    pub writer: Node,
    pub readers: [Node; 2],
}

pub struct Balancer {
    pub public: Client,
    stats: Client,
    _process: Process,
}

impl Fleet {
    /// The balancer listens at `public_url`, if that is set.
    pub async fn start(deployment: &Deployment) -> Self {
        let deployment = deployment.with("api.drain_notice", "3s").with("trusted_proxies", "127.0.0.1");
        let writer = Node::api(&deployment, "write").await;
        let readers = tokio::join!(Node::api(&deployment, "read"), Node::api(&deployment, "read")).into();
        Self { balancer: Balancer::start(&deployment, &writer, &readers).await, writer, readers }
    }
}

impl Balancer {
    async fn start(deployment: &Deployment, writer: &Node, [first, second]: &[Node; 2]) -> Self {
        let folder = repository().join("compose/haproxy");
        let mut nodes = std::fs::read_to_string(folder.join("processes.cfg")).unwrap();
        for (number, node) in (1..).zip([first, second, writer]) {
            let actual = format!("{} agent-port {}", node.process.url.trim_start_matches("http://"), node.agent.port());
            nodes = nodes.replace(&format!("127.0.0.1:808{number} agent-port 818{number}"), &actual);
        }
        assert!(!nodes.contains(":808"), "processes.cfg names a node that the test did not start:\n{nodes}");

        let named = deployment.settings().public_url.map(|url| url.trim_start_matches("http://").parse().unwrap());
        let (public, stats) = (named.unwrap_or_else(free_address), free_address());
        let process = (deployment.program("haproxy"))
            .args(["-f", folder.join("haproxy.cfg").to_str().unwrap(), "-f", &deployment.write("nodes.cfg", nodes)])
            .env("LB_LISTEN", public.to_string())
            .env("LB_STATS_LISTEN", stats.to_string())
            .spawn();
        let [public, stats] = [public, stats].map(|address| Client::new(&format!("http://{address}")));
        let balancer = Self { public, stats, _process: process };
        for server in ["read-1", "read-2", "write-1"] {
            balancer.sees(server, "check_status", |status| status == "L7OK").await;
        }
        balancer
    }

    /// Waits for a column of HAProxy's statistics to satisfy `holds`.
    pub async fn sees(&self, server: &str, column: &str, holds: impl Fn(&str) -> bool) {
        eventually(&format!("HAProxy has the expected {column} for {server}"), async || {
            let reply = Reply::to(self.stats.request(Method::GET, "/;csv")).await;
            let table = reply.map_err(|error| error.to_string())?.text();
            let mut rows = table.lines().map(|line| line.split(','));
            let header = rows.next().unwrap();
            let mut rows = rows.map(|row| header.clone().zip(row).collect::<HashMap<_, _>>());
            let value = rows.find(|row| row.get("svname") == Some(&server)).unwrap()[column];
            holds(value).then_some(()).ok_or(format!("it is {value}"))
        })
        .await;
    }
}
