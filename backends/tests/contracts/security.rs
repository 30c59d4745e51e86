//! TLS and passwords, against the stack's real listeners.

use futures::future::join_all;
use spillway_backends::open;
use spillway_domain::StoreResult;
use spillway_domain::settings::{Mechanism, Secret, Settings};
use spillway_domain::stores::index::PasteState;
use spillway_domain::stores::log::Topic;

use crate::assertions::{assert_says, refusal};
use crate::fixtures::{plain_row, read_any};
use crate::install::{TestInstall, stack_file};
use crate::log::{read, start_consumer};

const PASSWORD: &str = "spillway-local-only";
const WRONG: &str = "not-the-password";

fn secured(mut install: TestInstall) -> TestInstall {
    let ports = std::fs::read_to_string(stack_file("ports")).unwrap();
    let port = ports.lines().find_map(|line| line.strip_prefix("KAFKA_SECURE_PORT=")).unwrap();
    let Settings { kafka, cassandra, .. } = &mut install.settings;
    kafka.brokers = vec![format!("127.0.0.1:{port}")];
    (kafka.username, kafka.password) = (Some("spillway".into()), Some(Secret(PASSWORD.into())));
    (kafka.ca_file, cassandra.ca_file) = (Some(stack_file("tls/ca.pem")), Some(stack_file("tls/ca.pem")));
    install
}

/// What the first use of each store says once a setting is made wrong.
async fn failure_after(misconfigure: fn(&mut Settings)) -> String {
    let mut settings = secured(TestInstall::shared().await).settings;
    misconfigure(&mut settings);
    let outcome: StoreResult<_> = async {
        let stores = open(&settings).await?;
        stores.log.describe(Topic::Events).await?;
        read_any(&stores).await
    }
    .await;
    let text = outcome.unwrap_err().to_string();
    assert!(!text.contains(PASSWORD) && !text.contains(WRONG), "{text:?} tells a secret");
    text
}

type Case = (fn(&mut Settings), &'static str);

async fn assert_failures(cases: &[Case]) {
    let failures = join_all(cases.iter().map(|(misconfigure, _)| failure_after(*misconfigure))).await;
    failures.iter().zip(cases).for_each(|(text, (_, part))| assert_says(text, part));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn every_kind_of_client_works_over_tls_with_each_mechanism() {
    for mechanism in [Mechanism::Plain, Mechanism::ScramSha256, Mechanism::ScramSha512] {
        let mut install = secured(TestInstall::with_own_topics().await);
        install.settings.kafka.mechanism = mechanism;
        let (stores, row) = (install.init().await, plain_row());
        let position = stores.log.append(Topic::Pastes, "sealed".into()).await.unwrap();
        assert_eq!(stores.log.fetch(Topic::Pastes, position).await.unwrap().unwrap().payload, "sealed");
        assert_eq!(read(&mut *start_consumer(&*stores.log, Topic::Pastes).await, 1).await[0].payload, "sealed");
        stores.index.insert(&row).await.unwrap();
        assert_eq!(stores.index.find(row.paste.key).await.unwrap(), PasteState::Stored(row.into()));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_wrong_password_names_its_setting_and_not_itself() {
    assert_failures(&[
        (|it| it.kafka.password = Some(Secret(WRONG.into())), "`kafka.password`"),
        (|it| it.cassandra.password = Some(Secret(WRONG.into())), "`cassandra.password`"),
        (|it| (it.cassandra.username, it.cassandra.password) = (None, None), "`cassandra.password`"),
        (|it| it.s3.secret_access_key = Some(Secret(WRONG.into())), "SignatureDoesNotMatch"),
    ])
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_wrong_password_is_a_refusal_and_no_outage() {
    let mut settings = secured(TestInstall::shared().await).settings;
    open(&settings).await.unwrap().log.check_appendable(Topic::Events).await.unwrap();
    (settings.kafka.password, settings.s3.secret_access_key) = (Some(Secret(WRONG.into())), Some(Secret(WRONG.into())));
    let stores = open(&settings).await.unwrap();
    refusal(stores.log.check_appendable(Topic::Events).await);
    refusal(read_any(&stores).await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_certificate_from_an_unknown_authority_is_not_trusted() {
    assert_failures(&[
        (|it| (it.kafka.tls, it.kafka.ca_file) = (true, None), "`kafka.ca_file`"),
        (|it| (it.cassandra.tls, it.cassandra.ca_file) = (true, None), "`cassandra.ca_file`"),
    ])
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn settings_that_cannot_work_are_refused_at_once() {
    let cases: [Case; 9] = [
        (|it| it.kafka.password = None, "set both of `kafka.username` and `kafka.password`"),
        (|it| it.kafka.ca_file = Some(stack_file("absent.pem")), "No such file"),
        (|it| it.cassandra.ca_file = Some(stack_file("ports")), "holds no PEM certificate"),
        (|it| it.kafka.brokers.clear(), "`kafka.brokers`"),
        (|it| it.kafka.prefix = "a b".into(), "`kafka.prefix`"),
        (|it| it.cassandra.keyspace = "a\"b".into(), "`cassandra.keyspace`"),
        (|it| it.cassandra.nodes[0].insert_str(0, &format!("me:{WRONG}@")), "`cassandra.nodes`"),
        (|it| it.memcached.nodes[0].push('x'), "`memcached.nodes`"),
        (|it| it.s3.endpoint.as_mut().unwrap().insert_str("http://".len(), &format!("me:{WRONG}@")), "`s3.endpoint`"),
    ];
    for (misconfigure, part) in cases {
        let mut settings = secured(TestInstall::shared().await).settings;
        misconfigure(&mut settings);
        let text = refusal(open(&settings).await);
        assert!(text.contains(part) && !text.contains(WRONG), "{text}");
    }
}
