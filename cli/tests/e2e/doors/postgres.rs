//! `sql.listen`, with `psql`, psycopg, SQLAlchemy, pandas and the JDBC driver.

use std::net::SocketAddr;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Command, Deployment, Process, free_address, repository, until};

/// A node, and the analyst `ada`, who may read `orders` alone.
struct Door {
    deployment: Deployment,
    node: Process,
    address: SocketAddr,
    key: String,
}

impl Door {
    async fn open(deployment: Deployment) -> Self {
        let address = free_address();
        let deployment = deployment.with("sql.listen", address).with("sql.max_rows", 1000);
        let orders = "id,city,total,day\n1,Oslo,7.5,2031-05-17\n2,Oslo,2,2031-05-18\n3,Rome,4,2031-05-18\n";
        let file = deployment.write("orders.csv", orders);
        deployment.run(["import", &file, "--table", "orders", "--type", "total=double"]).await;
        deployment.run(["view", "create", "big_orders", "SELECT id FROM orders WHERE total > 5"]).await;
        let key = deployment.run(["user", "add", "ada", "--role", "analyst", "--tables", "orders"]).await.trim().into();
        let node = deployment.start(["api"]).await;
        node.logs("serving PostgreSQL's protocol").await;
        Self { deployment, node, address, key }
    }

    fn url(&self) -> String {
        format!("postgresql://ada:{}@{}/spillway", self.key, self.address)
    }

    fn psql(&self, url: &str, commands: &[&str]) -> Command {
        let psql = self.deployment.program("psql").args(["--no-psqlrc", "--no-align", "--set=ON_ERROR_STOP=1", url]);
        psql.args(commands.iter().map(|command| format!("--command={command}")))
    }

    /// `command` is one of `spillway`, which the scenario runs when it is ready.
    async fn python(&self, scenario: &str, command: &[&str]) {
        let (url, data) = (self.url(), self.deployment.path("data"));
        let spillway = [env!("CARGO_BIN_EXE_spillway"), "--data-dir", data.to_str().unwrap()];
        let command = if command.is_empty() { Vec::new() } else { [&spillway, command].concat() };
        self.deployment.python("query_by_wire.py", &[&[scenario, &url], &command[..]].concat()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the clients that compose/stack test installs"]
async fn psql_logs_in_over_tls_and_lists_and_reads_only_what_its_user_may() {
    let deployment = Deployment::embedded().with("sql.tls_certificate", "cert.pem").with("sql.tls_key", "key.pem");
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem \
                   -out cert.pem -addext subjectAltName=IP:127.0.0.1";
    deployment.program("openssl").args(request.split(' ')).succeeds().await;
    let door = Door::open(deployment).await;

    let url = door.url() + "?sslmode=verify-full&sslrootcert=cert.pem";
    let commands =
        [r"\dt", r"\dv", r"\d orders", "SELECT 'a;b' AS text; SELECT * FROM big_orders", r"\l", r"\d+ big_orders"];
    let printed = door.psql(&url, &commands).succeeds().await;
    for expected in [
        "Schema|Name|Type|Owner\npublic|orders|table|spillway\n(1 row)",
        "public|big_orders|view|spillway\n(1 row)",
        "id|bigint|||\ncity|text|||\ntotal|double precision|||\nday|date|||\n",
        "text\na;b\n(1 row)\nid\n1\n(1 row)",
        "spillway|spillway|UTF8",
        "View definition:\nSELECT id FROM orders WHERE total > 5",
    ] {
        assert!(printed.contains(expected), "{expected:?} is not in {printed}");
    }

    let (analyst, producer) =
        (door.deployment.add_user("bo", "analyst").await, door.deployment.add_user("app", "producer").await);
    let url_of =
        |user: &str, key: &str, database: &str| format!("postgresql://{user}:{key}@{}/{database}", door.address);
    let events = door.psql(&url_of("bo", &analyst, "spillway"), &[r"\d events"]).succeeds().await;
    assert!(
        events.contains("occurred_at|timestamp with time zone|||\n") && events.contains("anonymous_id|text"),
        "{events}"
    );
    for (url, cause) in [
        (url_of("ada", "spw_wrong", "spillway"), "must be an API key of the user `ada`"),
        (url_of("ada", &analyst, "spillway"), "must be an API key of the user `ada`"),
        (url_of("app", &producer, "spillway"), "needs the role `analyst`"),
        (url_of("ada", &door.key, "postgres"), "the only database is `spillway`"),
    ] {
        let refusal = door.psql(&url, &["SELECT 1"]).fails().await;
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the clients that compose/stack test installs"]
async fn functions_of_names_and_sizes_answer_as_postgresql_15_does() {
    let door = Door::open(Deployment::embedded()).await;
    let sizes = "0, 10239, 10240, -10752, 10485247, 10485248, 123456789, 9223372036854775807";
    let sizes = sizes.split(", ").map(|size| format!("pg_size_pretty({size})")).collect::<Vec<_>>().join(", ");
    for (selected, expected) in [
        ("quote_ident('user'), quote_ident('name'), quote_ident('A b')", r#""user"|name|"A b""#),
        (&sizes, "0 bytes|10239 bytes|10 kB|-11 kB|10239 kB|10 MB|118 MB|8192 PB"),
        ("'Orders'::regclass = 'public.\"orders\"'::regclass, 'pg_class'::regclass::text", "t|pg_class"),
        ("to_regclass('nosuch') IS NULL, to_regclass('\"Orders\"') IS NULL", "t|t"),
    ] {
        let printed = door.psql(&door.url(), &[&format!("SELECT {selected}")]).succeeds().await;
        assert_eq!(printed.lines().nth(1), Some(expected));
    }
    for r#type in ["regclass", "regtype", "regnamespace"] {
        let refusal = door.psql(&door.url(), &[&format!("SELECT 'nosuch'::{type}")]).fails().await;
        assert!(refusal.contains("`nosuch`"), "{refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the clients that compose/stack test installs"]
async fn psycopg_binds_every_type_and_meets_rights_limits_transactions_and_cancelling() {
    let door = Door::open(Deployment::embedded()).await;
    door.python("values", &[]).await;
    door.python("described", &[]).await;
    door.python("sessions", &[]).await;
    door.python("settings", &[]).await;
    door.deployment.write("more.csv", "id\n4\n");
    door.python("repeatable", &["import", "more.csv", "--table", "orders", "--append"]).await;
    door.python("revoked", &["user", "disable", "ada"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the clients that compose/stack test installs"]
async fn pandas_reflects_and_reads_tables_through_sqlalchemy() {
    Door::open(Deployment::embedded()).await.python("frames", &[]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the clients that compose/stack test installs"]
async fn the_jdbc_driver_lists_tables_and_runs_a_prepared_statement_in_any_time_zone() {
    let door = Door::open(Deployment::embedded()).await;
    let jars = std::env::var("SPILLWAY_TEST_JDBC").expect("SPILLWAY_TEST_JDBC, which compose/stack test sets");
    let java = door.deployment.program("java").args(["-Duser.timezone=Asia/Tokyo", "-classpath", &format!("{jars}/*")]);
    let java = java.args([repository().join("cli/tests/e2e/java/QueryByJdbc.java")]);
    let printed =
        java.args([&format!("jdbc:postgresql://{}/spillway", door.address), "ada", &door.key]).succeeds().await;
    let expected = [
        "[public]",
        "[orders, TABLE, big_orders, VIEW]",
        "[id, int8, city, text, total, float8, day, date]",
        "[]",
        "[]",
        "[]",
        "[1, 2031-05-17, 7.50, 2, 2031-05-18, 2.00]",
    ];
    assert_eq!(Vec::from_iter(printed.lines()), expected);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the clients that compose/stack test installs"]
async fn a_client_that_leaves_ends_its_query_and_each_limit_refuses_at_once() {
    let limited = Deployment::embedded().with("limits.enabled", true).with("limits.queries", "3/1h");
    let door = Door::open(limited.with("sql.max_connections", 2).with("sql.timeout", "10m")).await;
    let endless = "SELECT count(*) FROM generate_series(1, 1000000000000) t (n) WHERE md5(n::text) = ''";
    let client = door.psql(&door.url(), &[endless]).spawn();
    until("the query runs", async || !door.node.children().is_empty()).await;
    assert!(door.psql(&door.url(), &["SELECT 1"]).fails().await.contains("sql.max_connections"));
    client.kill();
    until("the query has ended", async || door.node.children().is_empty()).await;

    let over_http = door.node.signed_in(&door.key).post_json("/api/v1/sql", &json!({"query": "SELECT 1"})).await;
    over_http.expect(200);
    let refusal = door.psql(&door.url(), &["SELECT 1", "SELECT 2"]).fails().await;
    assert!(refusal.contains("too many queries"), "one limit covers both doors: {refusal}");

    for (sent, cause) in [(&b"GET / HTTP/1.1\r\n\r\n"[..], "at most 10000 bytes"), (&[0, 0, 0, 4], "protocol 3")] {
        let (mut stream, mut reply) = (TcpStream::connect(door.address).await.unwrap(), Vec::new());
        stream.write_all(sent).await.unwrap();
        stream.read_to_end(&mut reply).await.unwrap();
        assert!(String::from_utf8_lossy(&reply).contains(cause), "{cause}");
    }
    let _idle = TcpStream::connect(door.address).await.unwrap();
    door.node.stop().await;
}
