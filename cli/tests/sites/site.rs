//! One site: a broker, a Cassandra node and memcached of the stack's, and a read node, a write node and a worker.

use futures::future::join_all;

use crate::network::address;
use crate::support::{Client, Command, Deployment, Process, Stack, repository};

/// As in `compose/haproxy/sites.cfg`. Each node's agent is 100 further.
const READ_PORT: u16 = 8081;
const WRITE_PORT: u16 = 8083;
const STORES: [&str; 3] = ["kafka", "cassandra", "memcached"];

#[derive(Clone)]
pub struct Site {
    pub number: u8,
    pub name: String,
    /// With this site's own settings.
    pub deployment: Deployment,
    pub reader: Client,
    pub writer: Client,
}

impl Site {
    pub fn new(install: &Deployment, number: u8) -> Self {
        let name = format!("site-{number}");
        let memcached = &install.settings().memcached.nodes[usize::from(number) - 1];
        let deployment = install.with("site", &name).with("memcached.nodes", memcached);
        let [reader, writer] =
            [READ_PORT, WRITE_PORT].map(|port| Client::new(&format!("http://{}:{port}", address(number))));
        Self { number, name, deployment, reader, writer }
    }

    /// Makes it run in this site.
    pub fn inside(&self, command: Command) -> Command {
        command.behind(&["nsenter", &format!("--net=/run/netns/{}", self.name)])
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.inside(self.deployment.command(arguments))
    }

    pub async fn start_spillway(&self) -> Vec<Process> {
        let node = |role, port: u16| {
            let [listen, agent] = [port, port + 100].map(|port| format!("{}:{port}", address(self.number)));
            self.command(&["api", "--role", role, "--listen", &listen, "--set", &format!("ops.agent_listen={agent}")])
        };
        join_all([node("read", READ_PORT), node("write", WRITE_PORT), self.command(&["worker"])].map(Command::start))
            .await
    }

    /// `start`, `stop` or `kill`.
    pub async fn control_stores(&self, action: &str) {
        join_all(STORES.map(|store| self.control(action, store))).await;
    }

    pub async fn control(&self, action: &str, store: &str) {
        let script = self.deployment.program(repository().join("compose/stack")).args([action]);
        script.args([Stack::shared().folder()]).args([format!("{store}-{}", self.number)]).succeeds().await;
    }
}
