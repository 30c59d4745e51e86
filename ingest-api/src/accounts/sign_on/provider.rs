//! The provider's side of the code flow. It is first asked at a login, so a node starts and serves while it is down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use openidconnect::{IssuerUrl, PkceCodeChallenge, PkceCodeVerifier};
use parking_lot::Mutex;
use serde::Deserialize;
use spillway_domain::Cause;
use spillway_domain::settings::{Oidc, Secret};
use url::Url;
use url::form_urlencoded::byte_serialize;

use super::attempts::Attempt;
use super::claims::{Claims, Expected, NAME_CLAIM};
use super::transport::{self, fetch_json, is_protected, unusable};
use crate::http::HttpResult;

const METADATA_TTL: Duration = Duration::from_secs(5 * 60);

pub struct Provider {
    pub issuer: IssuerUrl,
    pub settings: Oidc,
    client_id: String,
    http: reqwest::Client,
    metadata: Mutex<Option<(Instant, Arc<Metadata>)>>,
}

/// The discovery document.
#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    jwks_uri: Url,
    userinfo_endpoint: Option<Url>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

impl Metadata {
    fn check(&self, issuer: &IssuerUrl) -> HttpResult<()> {
        if self.issuer != **issuer {
            return Err(unusable(format!("it calls itself {:?}, and `oidc.issuer` is {:?}", self.issuer, **issuer)));
        }
        let is_allowed = |url: &Url| url.scheme() == "https" || (issuer.url().scheme() == "http" && is_protected(url));
        let endpoints = [&self.authorization_endpoint, &self.token_endpoint, &self.jwks_uri];
        let refused = endpoints.into_iter().chain(&self.userinfo_endpoint).find(|url| !is_allowed(url));
        refused.map_or(Ok(()), |url| Err(unusable(format!("its endpoint {url} is not `https`"))))
    }
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: String,
}

impl Provider {
    /// `None` if single sign-on is off.
    pub fn new(settings: &Oidc) -> Result<Option<Self>, Cause> {
        let (Some(issuer), Some(client_id)) = (&settings.issuer, settings.client_id.clone()) else { return Ok(None) };
        let is_plain = |url: &Url| url.query().or(url.fragment()).or(url.password()).is_none();
        let issuer = IssuerUrl::new(issuer.clone()).ok().filter(|it| is_protected(it.url()) && is_plain(it.url()));
        let issuer = issuer.ok_or("`oidc.issuer` is not like `https://id.example.org`; `http` is only for loopback")?;
        let http = transport::client(issuer.url(), settings.ca_file.as_deref())?;
        Ok(Some(Self { issuer, settings: settings.clone(), client_id, http, metadata: Mutex::default() }))
    }

    /// Where the browser goes to log in.
    pub async fn authorization_url(&self, attempt: &Attempt, redirect_uri: &str) -> HttpResult<Url> {
        let challenge = PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(attempt.verifier.clone()));
        let others = self.settings.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid");
        let scopes = Vec::from_iter(["openid"].into_iter().chain(others)).join(" ");
        let mut url = self.metadata().await?.authorization_endpoint.clone();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", redirect_uri),
            ("scope", &scopes),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", challenge.as_str()),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// Exchanges the code that the browser brought back for the person's claims.
    pub async fn redeem(&self, code: &str, attempt: &Attempt, redirect_uri: &str) -> HttpResult<Claims> {
        let metadata = self.metadata().await?;
        let grant = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", redirect_uri),
            ("code_verifier", &attempt.verifier),
        ];
        let tokens: Tokens = fetch_json("token endpoint", self.token_request(&metadata, grant)).await?;
        // Fetched for each login, so that a key counts from when it is published until it is withdrawn.
        let keys = fetch_json("key set", self.http.get(metadata.jwks_uri.clone())).await?;
        let expected = Expected { issuer: &self.issuer, client_id: &self.client_id, nonce: &attempt.nonce, keys };
        let mut claims = Claims::of_id_token(&tokens.id_token, expected)?;

        let is_complete = claims.has(NAME_CLAIM) && self.settings.role_claim.iter().all(|path| claims.has(path));
        if let Some(endpoint) = metadata.userinfo_endpoint.clone().filter(|_| !is_complete) {
            let request = self.http.get(endpoint).bearer_auth(&tokens.access_token);
            claims.complete_with(fetch_json("UserInfo endpoint", request).await?)?;
        }
        Ok(claims)
    }

    fn token_request<'a>(&'a self, metadata: &Metadata, mut form: Vec<(&str, &'a str)>) -> reqwest::RequestBuilder {
        let request = self.http.post(metadata.token_endpoint.clone());
        let takes = |method| metadata.token_endpoint_auth_methods_supported.iter().any(|it| it == method);
        match &self.settings.client_secret {
            Some(Secret(secret)) if takes("client_secret_basic") || !takes("client_secret_post") => {
                let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                return request.basic_auth(encoded(&self.client_id), Some(encoded(secret))).form(&form);
            }
            Some(Secret(secret)) => form.push(("client_secret", secret)),
            None => {}
        }
        form.push(("client_id", &self.client_id));
        request.form(&form)
    }

    async fn metadata(&self) -> HttpResult<Arc<Metadata>> {
        let kept = self.metadata.lock().clone();
        if let Some((_, metadata)) = kept.filter(|(fetched, _)| fetched.elapsed() < METADATA_TTL) {
            return Ok(metadata);
        }
        let url = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let metadata: Arc<Metadata> = fetch_json("discovery document", self.http.get(url)).await?;
        metadata.check(&self.issuer)?;
        *self.metadata.lock() = Some((Instant::now(), metadata.clone()));
        Ok(metadata)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(issuer: &str, ca_file: Option<&str>) -> String {
        let (issuer, client_id, ca_file) = (Some(issuer.into()), Some("spillway".into()), ca_file.map(Into::into));
        Provider::new(&Oidc { issuer, client_id, ca_file, ..Oidc::default() }).err().unwrap().to_string()
    }

    #[test]
    fn an_issuer_or_a_file_of_authorities_that_cannot_be_used_is_refused_by_name() {
        for issuer in ["id.example.org", "http://id.example.org", "https://id.example.org?a", "https://a:b@example.org"]
        {
            assert!(refusal(issuer, None).contains("`oidc.issuer`"), "{issuer}");
        }
        for file in ["/no/such/file", "/dev/null"] {
            assert!(refusal("https://id.example.org", Some(file)).contains("`oidc.ca_file`"), "{file}");
        }
    }
}
