//! A process with its metrics and its agent check on.

use std::net::SocketAddr;

use crate::support::{Client, Deployment, Process, eventually, free_address};

pub struct Node {
    pub process: Process,
    pub agent: SocketAddr,
    ops: Client,
}

impl Node {
    pub async fn api(deployment: &Deployment, role: &str) -> Self {
        Self::start(deployment, &["api", "--role", role]).await
    }

    pub async fn start(deployment: &Deployment, arguments: &[&str]) -> Self {
        let (ops, agent) = (free_address(), free_address());
        let process = deployment.with("ops.listen", ops).with("ops.agent_listen", agent).start(arguments).await;
        Self { process, agent, ops: Client::new(&format!("http://{ops}")) }
    }

    pub async fn scrape(&self) -> String {
        self.ops.get("/metrics").await.expect(200).text()
    }

    /// The sum of the series with that name and those labels, each written `name="value"`; `None` if there are none.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let scrape = self.scrape().await;
        let samples = scrape.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .filter(|(series, _)| labels.iter().all(|label| series.contains(label)))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    pub async fn reports(&self, name: &str, labels: &[&str], wanted: Option<f64>) {
        eventually(&format!("{name}{labels:?} is {wanted:?}"), async || {
            let found = self.metric(name, labels).await;
            (found == wanted).then_some(()).ok_or(format!("it is {found:?}"))
        })
        .await;
    }

    pub async fn raw_reads(&self) -> f64 {
        self.metric("spillway_http_requests_total", &[r#"route="/raw/{key}""#]).await.unwrap_or(0.0)
    }
}
