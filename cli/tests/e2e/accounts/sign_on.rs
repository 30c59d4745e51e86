//! Single sign-on with a real provider and a real browser, through HAProxy, which sends its routes to read nodes.

use serde_json::json;

use crate::fleet::Fleet;
use crate::support::{Deployment, Process, free_address, repository, until};

const SECRET: &str = "a secret: 100%";
/// Another site than the nodes', as far as cookies go.
const PROVIDER_HOST: &str = "127.0.0.2";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, HAProxy and oidc-provider"]
async fn embedded() {
    staff_log_in_read_and_paste_and_nobody_else_does(Deployment::embedded()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn cluster() {
    staff_log_in_read_and_paste_and_nobody_else_does(Deployment::cluster().await).await;
}

async fn staff_log_in_read_and_paste_and_nobody_else_does(deployment: Deployment) {
    let deployment = with_sign_on(&deployment).await;
    let local_key = deployment.add_user("root", "admin").await;
    // The nodes start while the provider is down.
    let fleet = Fleet::start(&deployment).await;
    let public = &fleet.balancer.public;
    let key = public.signed_in(&local_key).upload("for staff").await.key;
    public.get(&format!("/raw/{key}")).await.expect(401);
    public.get("/login/oidc").await.expect(503);

    give_roles(&deployment, ["staff", "staff", "guests"]);
    let provider = start_provider(&deployment).await;
    let seen = deployment.python("sign_on.py", &["first_login", &public.url, &key]).await;
    let [api_key, pasted] = ["api_key", "pasted"].map(|name| seen[name].as_str().unwrap());
    let client = |arguments: [&str; 2]| {
        let command = deployment.bare_command(arguments).env("SPILLWAY_URL", &public.url);
        command.env("HOME", deployment.path("")).env("XDG_STATE_HOME", deployment.path("state"))
    };
    let file = deployment.write("notes.txt", "from a terminal");
    let link = client(["paste", &file]).env("SPILLWAY_API_KEY", api_key).succeeds().await;
    for (target, text) in [(link.trim_end(), "from a terminal"), (pasted, "from a browser")] {
        assert_eq!(client(["get", target]).env("SPILLWAY_API_KEY", api_key).succeeds().await, text);
        assert!(client(["get", target]).fails().await.contains("set SPILLWAY_API_KEY"));
    }

    let log_in = async |subject| {
        let seen = deployment.python("sign_on.py", &["without_scripts", &public.url, subject]).await;
        seen["shown"].as_str().unwrap().to_owned()
    };
    assert_eq!(log_in("2").await, "ada-2user", "the same name and address, with another subject");
    assert!(log_in("3").await.contains("no access"));

    // It comes back with another signing key.
    provider.kill();
    give_roles(&deployment, ["ops", "staff", "guests"]);
    let _provider = start_provider(&deployment).await;
    assert_eq!(log_in("1").await, "adaadmin");
    let ada = public.signed_in(api_key);
    until("her key has her new role", async || ada.get("/api/v1/admin/reports").await.status == 200).await;

    assert!(deployment.run(["user", "list"]).await.contains("sign-on"));
    assert!(deployment.refuses(["user", "passwd", "ada"]).await.contains("only by single sign-on"));
    deployment.run(["user", "disable", "ada"]).await;
    assert!(log_in("1").await.contains("disabled"));
    deployment.run(["user", "erase", "ada", "--yes"]).await;
    assert_eq!(log_in("1").await, "adaadmin");
    ada.get("/api/v1/account").await.expect(401);
    public.signed_in(&local_key).get(&format!("/raw/{pasted}")).await.expect(404);

    let logs = fleet.readers.each_ref().map(|node| node.process.log()).concat();
    assert!(logs.contains("a login by single sign-on failed") && !logs.contains(SECRET), "{logs}");
    assert!(!deployment.run(["config"]).await.contains(SECRET));

    let untrusting = deployment.with("oidc.ca_file", "other.pem");
    make_certificate(&untrusting, "other.pem", "other.key").await;
    let untrusting = untrusting.start(["api"]).await;
    untrusting.get("/login/oidc").await.expect(503);
    untrusting.logs("certificate").await;
}

async fn make_certificate(deployment: &Deployment, certificate: &str, key: &str) {
    let request = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=provider -keyout {key} \
         -out {certificate} -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{PROVIDER_HOST}"
    );
    deployment.program("openssl").args(request.split(' ')).succeeds().await;
}

async fn with_sign_on(deployment: &Deployment) -> Deployment {
    make_certificate(deployment, "cert.pem", "key.pem").await;
    let oidc = json!({
        "issuer": format!("https://{PROVIDER_HOST}:{}", free_address().port()),
        "client_id": "spillway",
        "client_secret": SECRET,
        "ca_file": deployment.path("cert.pem"),
        "label": "Example",
        "scopes": "profile,roles",
        "role_claim": "realm_access.roles",
        "admins": "ops",
        "users": "staff",
    });
    deployment
        .with("oidc", oidc)
        .with("auth.require_login", true)
        .with("public_url", format!("http://{}", free_address()))
}

/// To the subjects 1, 2 and 3, who all have one name and one address.
fn give_roles(deployment: &Deployment, roles: [&str; 3]) {
    let [first, second, third] = roles.map(
        |role| json!({"preferred_username": "ada", "email": "ada@example.org", "realm_access": {"roles": [role]}}),
    );
    deployment.write("people.json", json!({"1": first, "2": second, "3": third}).to_string());
}

async fn start_provider(deployment: &Deployment) -> Process {
    let settings = deployment.settings();
    let redirect_uri = settings.public_url.unwrap() + "/login/oidc/callback";
    let command = deployment.program("node").args([repository().join("cli/tests/e2e/node/provider.cjs")]);
    let provider = command.args([&settings.oidc.issuer.unwrap(), &redirect_uri, SECRET]).spawn();
    provider.logs("listening").await;
    provider
}
