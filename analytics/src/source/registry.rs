//! Fetches schemas from a registry with Confluent's REST API. It only ever reads.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use reqwest::{Certificate, Client, StatusCode};
use serde::Deserialize;
use spillway_domain::{Cause, StoreError, StoreResult, settings};
use tokio::sync::OnceCell;
use url::Url;

use super::avro::WriterSchema;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 4 << 20;
/// How many other schemas one may name, and how deep.
const MAX_REFERENCES: usize = 64;
/// The registry's own codes for a subject, a version and a schema that it does not have.
const NOT_FOUND_CODES: [u32; 3] = [40401, 40402, 40403];

/// A schema, or why no record that names it can be read.
pub(super) type Lookup = Result<Arc<WriterSchema>, String>;

/// Cheap to clone.
#[derive(Clone)]
pub struct RegistryClient(Arc<(settings::Kafka, OnceCell<Client>)>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    /// Avro, if there is none.
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize, PartialEq)]
struct Reference {
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

/// The schemas that one schema names.
#[derive(Default)]
struct References {
    seen: Vec<Reference>,
    texts: Vec<String>,
}

impl RegistryClient {
    pub fn new(settings: &settings::Kafka) -> Self {
        Self(Arc::new((settings.clone(), OnceCell::new())))
    }

    pub(super) async fn by_id(&self, registry: &Url, id: u32) -> StoreResult<Lookup> {
        let found = self.schema_at(registry, &["schemas", "ids", &id.to_string()]).await?;
        Ok(found.map_err(|cause| format!("its schema, with the id {id}, {cause}")))
    }

    /// The newest schema under the subject that serializers give a topic's values by default.
    pub(super) async fn newest(&self, registry: &Url, topic: &str) -> StoreResult<Lookup> {
        self.schema_at(registry, &["subjects", &format!("{topic}-value"), "versions", "latest"]).await
    }

    async fn schema_at(&self, registry: &Url, path: &[&str]) -> StoreResult<Lookup> {
        let Some(found) = self.get(registry, path).await? else { return Ok(Err("is not in the registry".into())) };
        if let Some(other) = found.schema_type.filter(|name| name != "AVRO") {
            return Ok(Err(format!("is {other}, not Avro")));
        }
        let mut references = References::default();
        self.follow(registry, found.references.unwrap_or_default(), &mut references).await?;
        let schema = WriterSchema::parse(&found.schema, &references.texts);
        Ok(schema.map(Arc::new).map_err(|cause| format!("cannot be read: {cause}")))
    }

    /// What is missing or past the limit is left out, and the schema that names it then fails to parse.
    fn follow<'a>(
        &'a self,
        registry: &'a Url,
        named: Vec<Reference>,
        found: &'a mut References,
    ) -> BoxFuture<'a, StoreResult<()>> {
        Box::pin(async move {
            for reference in named {
                if found.seen.len() == MAX_REFERENCES || found.seen.contains(&reference) {
                    continue;
                }
                let version = reference.version.to_string();
                let registered = self.get(registry, &["subjects", &reference.subject, "versions", &version]).await?;
                found.seen.push(reference);
                if let Some(Registered { schema, references, .. }) = registered {
                    self.follow(registry, references.unwrap_or_default(), found).await?;
                    found.texts.push(schema);
                }
            }
            Ok(())
        })
    }

    /// `None` only if a registry itself says so. The 404 of a wrong URL must not reject a topic's records.
    async fn get(&self, registry: &Url, path: &[&str]) -> StoreResult<Option<Registered>> {
        let (settings, mut url) = (&self.0.0, registry.clone());
        url.path_segments_mut().iter_mut().for_each(|segments| _ = segments.pop_if_empty().extend(path));
        let mut request = self.client().await?.get(url.clone());
        if let Some(username) = &settings.registry_username {
            request = request.basic_auth(username, settings.registry_password.as_ref().map(|secret| &secret.0));
        }
        let unavailable = |cause: Cause| StoreError::unavailable("the schema registry", Cause::within(&url, cause));
        let failed = |error: reqwest::Error| unavailable(root_cause(&error).into());
        let (mut reply, mut body) = (request.send().await.map_err(failed)?, Vec::new());
        while let Some(piece) = reply.chunk().await.map_err(failed)?.filter(|_| body.len() <= MAX_REPLY_BYTES) {
            body.extend(piece);
        }
        let is_unknown =
            serde_json::from_slice(&body).is_ok_and(|it: Refusal| NOT_FOUND_CODES.contains(&it.error_code));
        match reply.status() {
            StatusCode::OK if let Ok(registered) = serde_json::from_slice(&body) => Ok(Some(registered)),
            StatusCode::NOT_FOUND if is_unknown => Ok(None),
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(unavailable(status.to_string().into()))
            }
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(StoreError::refused(format!(
                "{url} answers {status}: see `kafka.registry_username` and `kafka.registry_password`"
            ))),
            status => Err(StoreError::refused(format!("{url} answers {status}, and not as a schema registry does"))),
        }
    }

    async fn client(&self) -> StoreResult<&Client> {
        let (settings, client) = &*self.0;
        let make = || async {
            let mut builder = Client::builder().timeout(REQUEST_TIMEOUT);
            if let Some(file) = &settings.ca_file {
                let pem = tokio::fs::read(file).await.map_err(StoreError::refused)?;
                let authorities = Certificate::from_pem_bundle(&pem).map_err(StoreError::refused)?;
                builder = authorities.into_iter().fold(builder, reqwest::ClientBuilder::add_root_certificate);
            }
            builder.build().map_err(StoreError::refused)
        };
        client.get_or_try_init(make).await
    }
}

/// reqwest's own message says only that a request failed.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
