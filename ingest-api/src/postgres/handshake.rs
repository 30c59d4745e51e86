//! The start of a connection: TLS, and then a login or a request to cancel.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, SecretKey, Startup};
use pgwire::messages::{PgWireFrontendMessage as Request, SslNegotiationMetaMessage as Negotiation};
use spillway_domain::accounts::Role;
use spillway_domain::services::sql_wire::DATABASE;
use spillway_domain::settings;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::connection::{Connection, Phase};
use super::error::{
    NO_DATABASE, NO_LOGIN, PROTOCOL_VIOLATION, SqlError, SqlResult, TOO_MANY_CONNECTIONS, WRONG_PASSWORD,
};
use super::server::PostgresServer;
use crate::auth::{Caller, require_role};
use crate::limits::ClientId;

/// Version 3.0, as `NegotiateProtocolVersion` spells it.
const PROTOCOL: i32 = 3 << 16;

/// A client whose password was right.
pub struct Credentials {
    pub user: String,
    /// It is checked again for each query, so that a change of rights holds as soon as it does over HTTP.
    api_key: String,
    pub client: ClientId,
    pub parameters: BTreeMap<String, String>,
}

impl Credentials {
    pub async fn caller(&self, server: &PostgresServer) -> SqlResult<Caller> {
        let wrong =
            || SqlError::new(WRONG_PASSWORD, format!("the password must be an API key of the user `{}`", self.user));
        match server.runner.callers.by_key(&self.api_key).await.map_err(SqlError::from) {
            Ok(caller) if caller.name.as_str() == self.user => Ok(require_role(Some(caller), Role::Analyst)?),
            Err(outage) if outage.code != WRONG_PASSWORD => Err(outage),
            _ => Err(wrong()),
        }
    }
}

pub fn tls_acceptor(settings: &settings::Sql) -> Result<Option<TlsAcceptor>, String> {
    let (certificate, key) = match (&settings.tls_certificate, &settings.tls_key) {
        (Some(certificate), Some(key)) => (certificate, key),
        (None, None) => return Ok(None),
        _ => return Err("`sql.tls_certificate` and `sql.tls_key` go together".into()),
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain =
        chain.map_err(|error| format!("cannot read {}, `sql.tls_certificate`: {error}", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| format!("cannot read {}, `sql.tls_key`: {error}", key.display()))?;
    // The binary chooses it, so that this crate's quick build needs none.
    let provider = CryptoProvider::get_default().ok_or("this program has no provider of cryptography")?;
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| format!("`sql.tls_certificate` and `sql.tls_key` cannot be used: {error}"))?;
    Ok(Some(Arc::new(config).into()))
}

/// `None` if the client has left, has only cancelled a query, or has been told why it is refused.
pub async fn log_in(
    server: &PostgresServer,
    stream: TcpStream,
    peer: IpAddr,
    has_room: bool,
) -> io::Result<Option<(Connection, Credentials)>> {
    let Some((mut connection, startup, is_encrypted)) = negotiate(server, Connection::new(stream)).await? else {
        return Ok(None);
    };
    if let Err(refusal) = admit(peer, is_encrypted, has_room) {
        return connection.end_with(&refusal).await.map(|()| None);
    }
    let extensions = Vec::from_iter(startup.parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned());
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        connection.send(NegotiateProtocolVersion::new(PROTOCOL, extensions));
    }
    // Only a key's hash is stored, so no challenge can be made of it.
    connection.send(Authentication::CleartextPassword);
    connection.flush().await?;
    let Some(Request::PasswordMessageFamily(reply)) = connection.receive(Phase::Password).await? else {
        return Ok(None);
    };
    let api_key = reply.into_password().map_err(io::Error::other)?.password;
    let (user, client) =
        (startup.parameters.get("user").cloned().unwrap_or_default(), ClientId::at(Some(peer.to_canonical())));
    let credentials = Credentials { user, api_key, client, parameters: startup.parameters };
    let refusal = match credentials.caller(server).await {
        Err(refusal) => refusal,
        Ok(_) if credentials.parameters.get("database").is_none_or(|name| name == DATABASE) => {
            connection.send(Authentication::Ok);
            return Ok(Some((connection, credentials)));
        }
        Ok(_) => SqlError::new(NO_DATABASE, format!("the only database is `{DATABASE}`")),
    };
    connection.end_with(&refusal).await.map(|()| None)
}

/// Reads up to the startup message, and says whether the connection then has TLS.
async fn negotiate(
    server: &PostgresServer,
    mut connection: Connection,
) -> io::Result<Option<(Connection, Startup, bool)>> {
    let mut is_encrypted = false;
    loop {
        match (connection.receive(Phase::Startup).await?, &server.tls) {
            (Some(Request::Startup(startup)), _) => return Ok(Some((connection, startup, is_encrypted))),
            (Some(Request::SslNegotiation(Negotiation::PostgresSsl(_))), Some(tls)) if !is_encrypted => {
                connection.send(SslResponse::Accept);
                connection.flush().await?;
                (connection, is_encrypted) = (connection.start_tls(tls).await?, true);
            }
            (Some(Request::SslNegotiation(Negotiation::PostgresSsl(_))), _) => connection.send(SslResponse::Refuse),
            (Some(Request::SslNegotiation(_)), _) => connection.send(GssEncResponse::Refuse),
            (Some(Request::CancelRequest(request)), _) => {
                if let SecretKey::I32(secret) = request.secret_key {
                    server.cancellations.cancel((request.pid, secret));
                }
                return Ok(None);
            }
            (Some(_), _) => {
                return connection.end_with(&SqlError::new(PROTOCOL_VIOLATION, "log in first")).await.map(|()| None);
            }
            (None, _) => return Ok(None),
        }
        connection.flush().await?;
    }
}

/// Decides before the password is asked for, so that a key never crosses a network in the clear.
fn admit(peer: IpAddr, is_encrypted: bool, has_room: bool) -> SqlResult {
    if !is_encrypted && !peer.to_canonical().is_loopback() {
        let cure = "connect with `sslmode=require`, to a node that has `sql.tls_certificate`";
        return Err(SqlError::new(NO_LOGIN, format!("off loopback, no password is taken without TLS: {cure}")));
    }
    let full = "too many connections, from this address or in all: see `sql.max_connections`";
    if has_room { Ok(()) } else { Err(SqlError::new(TOO_MANY_CONNECTIONS, full)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_may_log_in_without_tls() {
        let admits = |peer: &str, is_encrypted| admit(peer.parse().unwrap(), is_encrypted, true).is_ok();
        assert!(["127.0.0.1", "::1", "::ffff:127.0.0.1"].iter().all(|peer| admits(peer, false)));
        assert!(
            ["192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1"]
                .iter()
                .all(|peer| !admits(peer, false) && admits(peer, true))
        );
    }
}
