//! A real HAProxy, with the configuration that we ship, before one write node and two read nodes.

use std::collections::HashMap;

use reqwest::Method;

use super::node::Node;
use crate::support::{Client, Command, Deployment, Process, Reply, eventually, free_address, repository};

const SOCKET: &str = "haproxy.sock";

pub struct Fleet {
    pub balancer: Balancer,
    pub writer: Node,
    pub readers: [Node; 2],
}

pub struct Balancer {
    pub public: Client,
    stats: Client,
    deployment: Deployment,
    pub process: Process,
}

/// A file of `compose/haproxy`, and for each server that it names, which node plays it: a reader, or else the writer.
type Layout = (&'static str, &'static [(&'static str, Option<usize>)]);

const PROCESSES: Layout = ("processes.cfg", &[("read-1", Some(0)), ("read-2", Some(1)), ("write-1", None)]);
const SITES: Layout = (
    "sites.cfg",
    &[
        ("site-1.read", Some(0)),
        ("site-2.read", Some(1)),
        ("site-3.read", Some(1)),
        ("site-1.write", None),
        ("site-2.write", None),
        ("site-3.write", None),
    ],
);

impl Fleet {
    /// The balancer listens at `public_url`, if that is set.
    pub async fn start(deployment: &Deployment) -> Self {
        Self::start_as(deployment, PROCESSES).await
    }

    /// The first reader is `site-1`'s alone.
    pub async fn start_as_sites(deployment: &Deployment) -> Self {
        Self::start_as(deployment, SITES).await
    }

    async fn start_as(deployment: &Deployment, (file, servers): Layout) -> Self {
        let deployment = deployment.with("api.drain_notice", "3s").with("trusted_proxies", "127.0.0.1");
        let writer = Node::api(&deployment, "write").await;
        let readers: [Node; 2] = tokio::join!(Node::api(&deployment, "read"), Node::api(&deployment, "read")).into();
        let servers = servers.iter().map(|&(name, reader)| (name, reader.map_or(&writer, |number| &readers[number])));
        Self { balancer: Balancer::start(&deployment, file, &servers.collect()).await, writer, readers }
    }
}

impl Balancer {
    async fn start(deployment: &Deployment, file: &str, servers: &HashMap<&str, &Node>) -> Self {
        let folder = repository().join("compose/haproxy");
        let with_actual_address = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["server", name, _, "agent-port", _, ref options @ ..] => {
                let Node { process, agent, .. } = servers[name];
                let (address, options) = (process.url.trim_start_matches("http://"), options.join(" "));
                format!("server {name} {address} agent-port {} {options}\n", agent.port())
            }
            _ => format!("{line}\n"),
        };
        let nodes: String =
            std::fs::read_to_string(folder.join(file)).unwrap().lines().map(with_actual_address).collect();

        let named = deployment.settings().public_url.map(|url| url.trim_start_matches("http://").parse().unwrap());
        let (public, stats) = (named.unwrap_or_else(free_address), free_address());
        let process = (deployment.program("haproxy"))
            .args(["-f", folder.join("haproxy.cfg").to_str().unwrap(), "-f", &deployment.write("nodes.cfg", nodes)])
            .env("LB_LISTEN", public.to_string())
            .env("LB_STATS_LISTEN", stats.to_string())
            .env("LB_SOCKET", deployment.path(SOCKET))
            .spawn();
        let [public, stats] = [public, stats].map(|address| Client::new(&format!("http://{address}")));
        let balancer = Self { public, stats, deployment: deployment.clone(), process };
        for server in servers.keys() {
            balancer.sees(server, "check_status", |status| status == "L7OK").await;
        }
        balancer
    }

    /// The script that drains a site, or brings it back.
    pub fn site(&self, action: &str, name: &str) -> Command {
        let script = self.deployment.program(repository().join("compose/haproxy/site")).args([action, name]);
        script.env("LB_SOCKET", self.deployment.path(SOCKET))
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
