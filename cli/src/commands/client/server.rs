//! The requests that the client makes, and what their failures mean to its user.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_DISPOSITION, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION, RETRY_AFTER,
};
use reqwest::multipart::{Form, Part};
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};
use spillway_domain::files::{File, MAX_FILES_BYTES};
use spillway_domain::paste::{LinkKey, MAX_PASTE_BYTES};
use spillway_domain::privatebin::Envelope;
use spillway_domain::services::sql::Format;
use url::{Url, form_urlencoded};

use super::link::BaseUrl;

pub const API_KEY_VARIABLE: &str = "SPILLWAY_API_KEY";
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const FINISH_WITHIN: Duration = Duration::from_secs(120);
/// For a request that may carry a paste's files, either way. The server ends one that is too slow.
const TRANSFER_WITHIN: Duration = Duration::from_secs(30 * 60);
/// Room for the largest files that any server takes, in Base64.
const MAX_DOWNLOAD_BYTES: usize = 2 * MAX_FILES_BYTES;
const PRIVATEBIN: (&str, &str) = ("x-requested-with", "JSONHttpRequest");
/// The server's own `sql` settings are the real limits.
const QUERY_WITHIN: Duration = Duration::from_secs(60 * 60);
const MAX_RESULT_BYTES: usize = 2 << 30;
const MAX_CAUSE_CHARS: usize = 1500;

pub struct Server {
    pub base: BaseUrl,
    authorization: Option<HeaderValue>,
    http: reqwest::Client,
}

pub struct Receipt {
    pub url: String,
    pub token: String,
    pub expires_at: Option<Timestamp>,
}

struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Server {
    /// The user's own server, which is sent their API key.
    pub fn home(base: BaseUrl) -> anyhow::Result<Self> {
        let api_key = std::env::var_os(API_KEY_VARIABLE).unwrap_or_default();
        let api_key = api_key.as_encoded_bytes().trim_ascii();
        let mut header = HeaderValue::from_bytes(&[b"Bearer ", api_key].concat())
            .with_context(|| format!("{API_KEY_VARIABLE} holds no API key"))?;
        header.set_sensitive(true);
        Ok(Self { authorization: (!api_key.is_empty()).then_some(header), ..Self::anonymous(base)? })
    }

    pub fn anonymous(base: BaseUrl) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("spillway/", env!("CARGO_PKG_VERSION")))
            // A redirect could turn an upload into a GET, or carry a delete token to another host.
            .redirect(Policy::none())
            // Loading the root certificates takes longer than a paste does.
            .tls_built_in_root_certs(base.to_string().starts_with("https:"))
            .connect_timeout(CONNECT_WITHIN)
            .timeout(FINISH_WITHIN);
        Ok(Self { base, authorization: None, http: http.build()? })
    }

    pub fn knows_user(&self) -> bool {
        self.authorization.is_some()
    }

    /// The server takes a title and a syntax from a lone file's name, which may be empty.
    pub async fn upload(&self, files: Vec<File>, options: &[(&str, &str)]) -> anyhow::Result<Receipt> {
        let request = match <[File; 1]>::try_from(files) {
            // Only a body that has a path may be larger than a text, and `-` is a path that names no file.
            Ok([File { name, bytes }]) => {
                self.http.put(self.url(&[if name.is_empty() { "-" } else { &name }], options)?).body(bytes)
            }
            Err(files) => self.http.post(self.url(&[""], options)?).multipart(form_of(files)),
        };
        let reply = self.ask(MAX_PASTE_BYTES, request.timeout(TRANSFER_WITHIN), StatusCode::CREATED).await?;
        self.receipt(&reply, &String::from_utf8_lossy(&reply.body))
    }

    pub async fn upload_encrypted(&self, envelope: &Envelope, options: &[(&str, &str)]) -> anyhow::Result<Receipt> {
        let request = self.http.post(self.url(&[""], options)?).header(PRIVATEBIN.0, PRIVATEBIN.1).json(envelope);
        let reply = self.ask(MAX_PASTE_BYTES, request.timeout(TRANSFER_WITHIN), StatusCode::OK).await?;
        self.receipt(&reply, &self.url_in(&reply)?)
    }

    /// Returns the paste's URL.
    pub async fn edit(
        &self,
        key: LinkKey,
        token: Option<&str>,
        files: Vec<File>,
        options: &[(&str, &str)],
    ) -> anyhow::Result<String> {
        let request =
            self.http.put(self.url(&["api", "v1", "pastes", key.as_str()], options)?).multipart(form_of(files));
        let request = with_token(request, token).timeout(TRANSFER_WITHIN);
        self.url_in(&self.ask(MAX_PASTE_BYTES, request, StatusCode::OK).await?)
    }

    /// The name is empty for a paste of one text or one small file.
    pub async fn read(&self, key: LinkKey, file: Option<&str>, revision: Option<u32>) -> anyhow::Result<File> {
        let path: Vec<_> = ["raw", key.as_str()].into_iter().chain(file).collect();
        let request = self.http.get(self.url(&path, &[])?).query(&[("revision", revision)]).timeout(TRANSFER_WITHIN);
        let reply = self.ask(MAX_DOWNLOAD_BYTES, request, StatusCode::OK).await?;
        let is_envelope = reply.media_type() == Some("application/json");
        ensure!(!is_envelope, "it is encrypted: give its whole link, with the key after the `#`");
        Ok(File { name: reply.file_name(), bytes: reply.body.into() })
    }

    /// The name under which a browser would save the paste; none for a burn paste.
    pub async fn download_name(&self, key: LinkKey, revision: Option<u32>) -> Option<String> {
        let request = self.http.head(format!("{}/{key}/download", self.base)).query(&[("revision", revision)]);
        Some(self.ask(0, request, StatusCode::OK).await.ok()?.file_name())
    }

    pub async fn read_encrypted(&self, key: LinkKey) -> anyhow::Result<Envelope> {
        let request = self.http.get(format!("{}/?{key}", self.base)).header(PRIVATEBIN.0, PRIVATEBIN.1);
        let reply = self.ask(MAX_DOWNLOAD_BYTES, request.timeout(TRANSFER_WITHIN), StatusCode::OK).await?;
        serde_json::from_slice(&reply.body).with_context(|| format!("{} sent no encrypted paste", self.base))
    }

    pub async fn delete(&self, key: LinkKey, revision: Option<u32>, token: Option<&str>) -> anyhow::Result<()> {
        let url = format!("{}/api/v1/pastes/{key}", self.base);
        if revision.is_some() {
            // A release that has no revisions would pass over the query, and delete the paste.
            self.ask(MAX_PASTE_BYTES, self.http.get(format!("{url}/revisions")), StatusCode::OK).await?;
        }
        let request = with_token(self.http.delete(url).query(&[("revision", revision)]), token);
        self.ask(MAX_PASTE_BYTES, request, StatusCode::NO_CONTENT).await.map(drop)
    }

    fn url(&self, path: &[&str], options: &[(&str, &str)]) -> anyhow::Result<Url> {
        let mut url = Url::parse(&format!("{}/", self.base))?;
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        // The server reads the `+` in a time as it stands, so a space must not be written as one.
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(options).finish().replace('+', "%20");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Ok(url)
    }

    fn url_in(&self, reply: &Reply) -> anyhow::Result<String> {
        let json = serde_json::from_slice::<Value>(&reply.body).unwrap_or_default();
        json["url"].as_str().map(one_line).with_context(|| format!("{} is no Spillway server", self.base))
    }

    fn receipt(&self, reply: &Reply, url: &str) -> anyhow::Result<Receipt> {
        let token = reply.header("x-token").with_context(|| format!("{} is no Spillway server", self.base))?;
        let expires_at =
            reply.header("x-expires").and_then(|text| Timestamp::from_millisecond(text.parse().ok()?).ok());
        Ok(Receipt { url: one_line(url), token: token.to_owned(), expires_at })
    }

    /// The result, as Arrow.
    pub async fn query(&self, sql: &str, as_of: Option<Timestamp>) -> anyhow::Result<Vec<u8>> {
        let request = self.http.post(format!("{}/api/v1/sql", self.base)).header(ACCEPT, Format::Arrow.media_type());
        let request = request.json(&json!({ "query": sql, "as_of": as_of })).timeout(QUERY_WITHIN);
        Ok(self.ask(MAX_RESULT_BYTES, request, StatusCode::OK).await?.body)
    }

    async fn ask(&self, bytes: usize, request: RequestBuilder, expected: StatusCode) -> anyhow::Result<Reply> {
        let request = self.authorization.iter().fold(request, |request, key| request.header(AUTHORIZATION, key));
        let no_answer = |error: reqwest::Error| {
            let hint = if error.is_connect() { " (is a server running there? SPILLWAY_URL names it)" } else { "" };
            anyhow!("no answer from {}: {}{hint}", self.base, anyhow!(error).root_cause())
        };
        let mut response = request.send().await.map_err(no_answer)?;
        let mut reply = Reply { status: response.status(), headers: response.headers().clone(), body: Vec::new() };
        while let Some(piece) = response.chunk().await.map_err(no_answer)? {
            let fits = reply.body.len() + piece.len() <= bytes;
            ensure!(fits, "{} sent more than the {bytes} bytes that a reply may hold", self.base);
            reply.body.extend_from_slice(&piece);
        }
        if reply.status != expected {
            let cause = reply.cause().map(|cause| format!(": {cause}")).unwrap_or_default();
            bail!("{} answered {}{cause}{}", self.base, reply.status, self.advice(&reply));
        }
        Ok(reply)
    }

    fn advice(&self, reply: &Reply) -> String {
        if let Some(seconds) = reply.header(RETRY_AFTER.as_str()) {
            format!(" (wait {seconds} s)")
        } else if let Some(location) = reply.header(LOCATION.as_str()) {
            format!(" (it points to {location}: correct SPILLWAY_URL)")
        } else if reply.status == StatusCode::UNAUTHORIZED {
            format!(" ({} {API_KEY_VARIABLE})", if self.knows_user() { "check" } else { "set" })
        } else {
            String::new()
        }
    }
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn file_name(&self) -> String {
        let name = self.header(CONTENT_DISPOSITION.as_str()).and_then(|it| it.split_once("UTF-8''"));
        name.map(|(_, name)| percent_decode_str(name).decode_utf8_lossy().into()).unwrap_or_default()
    }

    fn media_type(&self) -> Option<&str> {
        self.header(CONTENT_TYPE.as_str())?.split(';').next()
    }

    /// Spillway says why in a line, a problem document or PrivateBin's JSON. A proxy's page of HTML is no use on a terminal.
    fn cause(&self) -> Option<String> {
        let member = match self.media_type()? {
            "text/plain" => return Some(one_line(&String::from_utf8_lossy(&self.body))),
            "application/problem+json" => "detail",
            "application/json" => "message",
            _ => return None,
        };
        let document: Value = serde_json::from_slice(&self.body).ok()?;
        document[member].as_str().map(|cause| one_line(&cause.replace('\n', " ")))
    }
}

fn form_of(files: Vec<File>) -> Form {
    let part = |File { name, bytes }| Part::stream(bytes).file_name(if name.is_empty() { "-".into() } else { name });
    files.into_iter().fold(Form::new(), |form, file| form.part("file", part(file)))
}

fn with_token(request: RequestBuilder, token: Option<&str>) -> RequestBuilder {
    token.iter().fold(request, |request, token| request.header("x-token", *token))
}

/// A server's words, with nothing that could steer a terminal.
fn one_line(text: &str) -> String {
    text.chars().take_while(|c| !c.is_control()).take(MAX_CAUSE_CHARS).collect()
}

#[derive(Clone, clap::Args)]
pub struct ServerFlag {
    /// The server. An API key for it goes in SPILLWAY_API_KEY
    #[arg(long, env = "SPILLWAY_URL", default_value = "http://127.0.0.1:8080")]
    pub url: BaseUrl,
}
