use super::{PASSWORD, set_password, try_password};
use crate::support::Deployment;

#[tokio::test(flavor = "multi_thread")]
async fn an_operator_lists_disables_and_enables_users_and_gives_them_passwords_and_keys() {
    let deployment = Deployment::embedded();
    deployment.add_user("bo", "producer").await;
    deployment.add_user("Ada", "admin").await;
    deployment.command(["user", "passwd", "ada"]).stdin(format!("{PASSWORD}\r\nnot this line")).succeeds().await;
    let second_key = deployment.run(["user", "key", "bo", "--label", "spare"]).await;
    deployment.run(["user", "disable", "bo"]).await;

    let list = deployment.run(["user", "list"]).await;
    let rows: Vec<_> = list.lines().map(|line| line.split_whitespace().take(5).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows, ["NAME ROLE STATE PASSWORD KEYS", "Ada admin enabled set 1", "bo producer disabled none 2"]);

    let node = deployment.start(["api"]).await;
    let bo = node.signed_in(second_key.trim_end());
    try_password(&node, "ada", PASSWORD).await.expect(200);
    bo.get("/api/v1/account").await.expect(401);
    deployment.run(["user", "enable", "bo"]).await;
    assert_eq!(bo.get("/api/v1/account").await.expect(200).json()["name"], "bo");
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_command_that_cannot_be_done_says_why() {
    let deployment = Deployment::embedded();
    deployment.add_user("ada", "user").await;
    set_password(&deployment, "ada", PASSWORD).await;
    assert!(deployment.refuses(["user", "add", "ADA"]).await.contains("`ada` exists already"));
    for action in ["passwd", "key", "disable", "enable"] {
        assert!(deployment.refuses(["user", action, "bo"]).await.contains("there is no user `bo`"));
    }
    for (input, cause) in
        [(&b""[..], "no password"), (b"short\n", "8 to 256"), (&[b'x'; 9000], "8 to 256"), (b"\xff\n", "UTF-8")]
    {
        assert!(deployment.command(["user", "passwd", "ada"]).stdin(input).fails().await.contains(cause), "{cause}");
    }
}
