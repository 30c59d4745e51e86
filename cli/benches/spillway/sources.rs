//! A backlog on a foreign topic of JSON into the lake, beside Spark Structured Streaming on the same topic.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;

use crate::events::Drain;
use crate::peers;
use crate::report::{self, Report, over};
use crate::support::{Deployment, PATIENCE, until};
use crate::usage::{cpu_seconds, peak_resident_mib};

const BACKLOG: u64 = 3_000_000;
const PARTITIONS: i32 = 2;
const SPARK_SCHEMA: &str = "order_id BIGINT, customer STRING, placed_at STRING, status STRING, total DOUBLE, \
                            items BIGINT, is_gift BOOLEAN, country STRING, shipping STRING";

pub async fn run(report: &Report) {
    let topic = format!("orders.{:08x}", rand::random::<u32>());
    let brokers = Deployment::cluster().await.settings().kafka.brokers.join(",");
    fill(&brokers, &topic).await;
    let mut rounds: Vec<[Drain; 2]> = Vec::new();
    for _ in report::rounds() {
        let deployment = Deployment::cluster().await.with("lake.commit_every", "1s");
        let schema = deployment.write("schema.ddl", SPARK_SCHEMA);
        let ours = drain(&deployment, &topic).await;
        rounds.push([
            ours,
            peers::python(&deployment, "stream_with_spark.py", &[&brokers, &topic, "json", &schema]).await,
        ]);
    }
    for (place, what) in ["A JSON topic into S3", "Spark, from that topic into a folder"].into_iter().enumerate() {
        rounds.iter().for_each(|round| assert_eq!(round[place].rows, BACKLOG, "{what}"));
        report.figure(what, over(&rounds, |it| BACKLOG as f64 / it[place].cpu_seconds), "records/CPU s");
        report.figure("Its peak memory", over(&rounds, |it| it[place].peak_mib), "MiB");
    }
    let times_spark = over(&rounds, |[ours, spark]| spark.cpu_seconds / ours.cpu_seconds);
    report.at_least("A JSON topic for each CPU second, times Spark", times_spark, 2.0);
}

/// Orders of about 230 bytes.
async fn fill(brokers: &str, topic: &str) {
    let mut config = ClientConfig::new();
    let admin: AdminClient<_> = config.set("bootstrap.servers", brokers).create().unwrap();
    let new = NewTopic::new(topic, PARTITIONS, TopicReplication::Fixed(1));
    admin.create_topics([&new], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
    let (producer, mut random): (BaseProducer, _) = (config.create().unwrap(), StdRng::seed_from_u64(1));
    for order_id in 0..BACKLOG {
        let (customer, cents) = (random.random_range(0..100_000), random.random_range(100..90_000));
        let order = json!({
            "order_id": order_id,
            "customer": format!("customer-{customer}"),
            "placed_at": format!("2031-05-17T09:{:02}:{:02}.{:03}Z", order_id / 60_000, order_id / 1000 % 60, order_id % 1000),
            "status": (["placed", "paid", "shipped"][customer % 3]),
            "total": f64::from(cents) / 100.0,
            "items": cents % 7 + 1,
            "is_gift": cents % 11 == 0,
            "country": (["DE", "IN", "US", "BR", "JP"][customer % 5]),
            "shipping": {"method": "standard", "postcode": format!("{customer:05}")},
        });
        let order = order.to_string();
        while producer.send(BaseRecord::<(), _>::to(topic).payload(&order)).is_err() {
            producer.poll(Duration::from_millis(10));
        }
    }
    producer.flush(PATIENCE).unwrap();
}

/// The flow's query runs in the worker's child processes, which count too.
async fn drain(deployment: &Deployment, topic: &str) -> Drain {
    let source = format!("sources.orders = {{ topic = '{topic}', format = 'json' }}");
    let flow = "flows.orders = { from = 'earliest', query = 'SELECT * FROM orders' }";
    deployment.run(["flow", "apply", &deployment.write("flows.toml", format!("{source}\n{flow}"))]).await;
    let started = Instant::now();
    let worker = deployment.start(["worker", "--only", "orders"]).await;
    until("the backlog is drained", async || deployment.consumer("orders").await["lag"] == 0).await;
    let (seconds, processes) = (started.elapsed().as_secs_f64(), [worker.children(), vec![worker.id()]].concat());
    let total = |measure: fn(u32) -> f64| processes.iter().copied().map(measure).sum();
    let (cpu_seconds, peak_mib) = (total(cpu_seconds), total(peak_resident_mib));
    worker.stop().await;
    Drain { rows: deployment.count("orders").await, seconds, cpu_seconds, peak_mib }
}
