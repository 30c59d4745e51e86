//! A provider that says whatever a test tells it to. The end-to-end tests use a real one.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use openidconnect::core::{CoreEdDsaPrivateSigningKey, CoreHmacKey, CoreJwsSigningAlgorithm};
use openidconnect::{JsonWebKeyId, PkceCodeChallenge, PkceCodeVerifier, PrivateSigningKey};
use parking_lot::Mutex;
use serde_json::{Value, json};
use spillway_domain::time;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::{Url, form_urlencoded};

pub const CLIENT_ID: &str = "spillway";
pub const CLIENT_SECRET: &str = "a secret: 100%";
pub const DISCOVERY: &str = "/.well-known/openid-configuration";
/// In place of a status.
pub const HANGS_UP: u16 = 0;
pub const STAYS_SILENT: u16 = 1;
/// What comes before an Ed25519 key's 32 bytes in PKCS #8.
const KEY_PREFIX: &str = "302e020100300506032b657004220420";

type Fields = HashMap<String, String>;

#[derive(Clone)]
pub struct FakeProvider {
    pub issuer: String,
    pub state: Arc<Mutex<State>>,
}

pub struct State {
    pub metadata: Value,
    pub published_key: Arc<CoreEdDsaPrivateSigningKey>,
    pub signer: Signer,
    /// In place of a path's own status and body.
    pub replies: HashMap<&'static str, (u16, String)>,
    /// How the client proved itself at the last exchange of a code.
    pub client_proof: &'static str,
    pub paths_asked: Vec<String>,
    /// For each unused code, its authorization request and its ID token's claims.
    grants: HashMap<String, (Fields, Value)>,
}

pub enum Signer {
    Key(Arc<CoreEdDsaPrivateSigningKey>),
    ClientSecret,
    Nobody,
}

pub fn new_key(id: &str) -> Arc<CoreEdDsaPrivateSigningKey> {
    let der = [hex::decode(KEY_PREFIX).unwrap(), rand::random::<[u8; 32]>().into()].concat();
    let label = "PRIVATE KEY";
    let pem = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der));
    Arc::new(CoreEdDsaPrivateSigningKey::from_ed25519_pem(&pem, Some(JsonWebKeyId::new(id.into()))).unwrap())
}

impl FakeProvider {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (issuer, key) = (format!("http://{}", listener.local_addr().unwrap()), new_key("first"));
        let metadata = json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/authorize?tenant=1"),
            "token_endpoint": format!("{issuer}/token"),
            "jwks_uri": format!("{issuer}/keys"),
        });
        let state = State {
            metadata,
            published_key: key.clone(),
            signer: Signer::Key(key),
            replies: HashMap::new(),
            client_proof: "",
            paths_asked: Vec::new(),
            grants: HashMap::new(),
        };
        let provider = Self { issuer, state: Arc::new(Mutex::new(state)) };
        let serving = provider.clone();
        tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(connection));
            }
        });
        provider
    }

    /// Logs someone in at the address that Spillway sent them to, and returns the route and query that lead back.
    /// `claims` are laid over those of a valid ID token.
    pub fn authorize(&self, location: &str, claims: &Value) -> String {
        assert!(location.starts_with(&format!("{}/authorize?tenant=1&", self.issuer)), "{location}");
        let asked: Fields = Url::parse(location).unwrap().query_pairs().into_owned().collect();
        let fixed = ["response_type", "client_id", "scope", "code_challenge_method"].map(|name| &asked[name]);
        assert_eq!(fixed, ["code", CLIENT_ID, "openid profile", "S256"]);
        let now = time::now().as_second();
        let mut all =
            json!({"iss": self.issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 600, "nonce": asked["nonce"]});
        all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        all.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let code = format!("{:032x}", rand::random::<u128>());
        assert!(asked["redirect_uri"].ends_with("/login/oidc/callback"));
        let back = format!("/login/oidc/callback?code={code}&state={}", asked["state"]);
        self.state.lock().grants.insert(code, (asked, all));
        back
    }

    async fn serve(self, connection: TcpStream) {
        let (mut connection, mut head) = (BufReader::new(connection), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(connection.read_line(&mut head).await.unwrap(), 0);
        }
        let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
        connection.read_exact(&mut body).await.unwrap();
        let (path, form) = (head.split(' ').nth(1).unwrap(), form_urlencoded::parse(&body).into_owned().collect());
        let (status, body) = self.state.lock().answer(path, header("authorization"), &form);
        if status == STAYS_SILENT {
            std::future::pending::<()>().await;
        } else if status != HANGS_UP {
            let length = body.len();
            let reply = format!("HTTP/1.1 {status} \r\nlocation: /moved\r\ncontent-length: {length}\r\n\r\n{body}");
            // Spillway hangs up on a reply that is too large.
            let _ = connection.write_all(reply.as_bytes()).await;
        }
    }
}

impl State {
    fn answer(&mut self, path: &str, authorization: Option<&str>, form: &Fields) -> (u16, String) {
        self.paths_asked.push(path.to_owned());
        if let Some(reply) = self.replies.get(path) {
            return reply.clone();
        }
        let answer = match path {
            DISCOVERY => Ok(self.metadata.clone()),
            "/keys" => Ok(json!({"keys": [self.published_key.as_verification_key()]})),
            "/token" => self.exchange(authorization, form),
            _ => Err("invalid_request"),
        };
        answer.map_or_else(|error| (400, json!({"error": error}).to_string()), |json| (200, json.to_string()))
    }

    fn exchange(&mut self, authorization: Option<&str>, form: &Fields) -> Result<Value, &'static str> {
        let basic = format!("Basic {}", BASE64_STANDARD.encode("spillway:a+secret%3A+100%25"));
        let field = |name| form.get(name).map(String::as_str);
        self.client_proof = match (authorization, field("client_id"), field("client_secret")) {
            (Some(header), None, None) if header == basic => "client_secret_basic",
            (None, Some(CLIENT_ID), Some(CLIENT_SECRET)) => "client_secret_post",
            (None, Some(CLIENT_ID), None) => "none",
            _ => return Err("invalid_client"),
        };
        let (asked, claims) = self.grants.remove(&form["code"]).ok_or("invalid_grant")?;
        let challenge =
            PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(form["code_verifier"].clone()));
        if asked["code_challenge"] != challenge.as_str() || asked["redirect_uri"] != form["redirect_uri"] {
            return Err("invalid_grant");
        }
        Ok(json!({"token_type": "Bearer", "access_token": "opaque", "id_token": self.signer.sign(&claims)}))
    }
}

impl Signer {
    fn sign(&self, claims: &Value) -> String {
        let header = match self {
            Self::Key(key) => json!({"alg": "EdDSA", "kid": json!(key.as_verification_key())["kid"]}),
            Self::ClientSecret => json!({"alg": "HS256"}),
            Self::Nobody => json!({"alg": "none"}),
        };
        let signed = [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = match self {
            Self::Key(key) => key.sign(&CoreJwsSigningAlgorithm::EdDsa, signed.as_bytes()),
            Self::ClientSecret => {
                CoreHmacKey::new(CLIENT_SECRET).sign(&CoreJwsSigningAlgorithm::HmacSha256, signed.as_bytes())
            }
            Self::Nobody => Ok(Vec::new()),
        };
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature.unwrap()))
    }
}
