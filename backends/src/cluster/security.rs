//! Credentials and TLS for connections to Kafka and Cassandra.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use spillway_domain::settings::Secret;
use spillway_domain::{Cause, StoreError, StoreResult};

#[derive(Clone)]
pub struct Credentials {
    pub username: String,
    pub password: Secret,
}

impl Credentials {
    pub fn new(section: &str, username: &Option<String>, password: &Option<Secret>) -> StoreResult<Option<Self>> {
        match (username.clone(), password.clone()) {
            (Some(username), Some(password)) => Ok(Some(Self { username, password })),
            (None, None) => Ok(None),
            _ => Err(StoreError::refused(format!(
                "set both of `{section}.username` and `{section}.password`, or neither"
            ))),
        }
    }
}

pub fn authorities_in(section: &str, file: &Path) -> StoreResult<RootCertStore> {
    let refused =
        |cause: Cause| StoreError::refused(Cause::within(format!("`{section}.ca_file` {}", file.display()), cause));
    let mut authorities = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file).map_err(|error| refused(error.into()))? {
        authorities.add(certificate.map_err(|error| refused(error.into()))?).map_err(|error| refused(error.into()))?;
    }
    if authorities.is_empty() { Err(refused("it holds no PEM certificate".into())) } else { Ok(authorities) }
}

pub fn system_authorities() -> StoreResult<RootCertStore> {
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if authorities.is_empty() {
        return Err(StoreError::refused("this system trusts no certificate authority: name one in `ca_file`"));
    }
    Ok(authorities)
}

pub fn tls_config(authorities: RootCertStore) -> Arc<ClientConfig> {
    // Our dependencies turn on two providers, and rustls will not choose between them.
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions");
    Arc::new(config.with_root_certificates(authorities).with_no_client_auth())
}
