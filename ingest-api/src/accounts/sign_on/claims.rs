//! What the provider says of a person: checking an ID token, and reading a name and roles from claims.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use openidconnect::core::{CoreIdToken, CoreIdTokenVerifier, CoreJsonWebKeySet};
use openidconnect::{ClaimsVerificationError, ClientId, IssuerUrl, Nonce};
use serde::Deserialize;
use serde_json::{Map, Value};
use spillway_domain::Cause;

use crate::http::{HttpResult, Problem};

pub const NAME_CLAIM: &str = "preferred_username";
/// For a provider that gives no [`NAME_CLAIM`].
const OTHER_NAME_CLAIMS: [&str; 2] = ["nickname", "name"];

#[derive(Deserialize)]
pub struct Claims {
    #[serde(rename = "sub")]
    pub subject: String,
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// What an ID token must match.
pub struct Expected<'a> {
    pub issuer: &'a IssuerUrl,
    pub client_id: &'a str,
    pub nonce: &'a str,
    pub keys: CoreJsonWebKeySet,
}

impl Claims {
    pub fn of_id_token(text: &str, Expected { issuer, client_id, nonce, keys }: Expected) -> HttpResult<Self> {
        let token: CoreIdToken = text.parse().map_err(|error| refused("cannot be read", error))?;
        // As a public client, this takes only signatures by the provider's keys: neither `none` nor a shared secret.
        let verifier = CoreIdTokenVerifier::new_public_client(ClientId::new(client_id.into()), issuer.clone(), keys)
            .allow_any_alg()
            .set_other_audience_verifier_fn(|_| true);
        let verified = token.claims(&verifier, &Nonce::new(nonce.into())).map_err(|error| {
            let fault = match error {
                ClaimsVerificationError::Expired(_) => "has expired",
                ClaimsVerificationError::InvalidAudience(_) => "is for another client",
                ClaimsVerificationError::InvalidIssuer(_) => "is from another issuer",
                ClaimsVerificationError::InvalidNonce(_) => "is for another login",
                ClaimsVerificationError::SignatureVerification(_) => "is not signed by one of its keys",
                _ => "is not valid",
            };
            refused(fault, error)
        })?;
        // A token with several audiences must say that it was issued to us.
        if !verified.authorized_party().map_or(verified.audiences().len() == 1, |party| party.as_str() == client_id) {
            return Err(refused("is for another client", "its `azp` is not `oidc.client_id`"));
        }
        let payload = text.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
        let claims = payload.and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        claims.filter(|claims| !claims.subject.is_empty()).ok_or_else(|| refused("names nobody", "its `sub` is empty"))
    }

    /// Adds the claims of the UserInfo endpoint that the ID token lacks.
    pub fn complete_with(&mut self, user_info: Self) -> HttpResult<()> {
        if user_info.subject != self.subject {
            return Err(refused("names someone else than its UserInfo endpoint", "the two `sub` claims differ"));
        }
        for (name, value) in user_info.others {
            self.others.entry(name).or_insert(value);
        }
        Ok(())
    }

    pub fn has(&self, path: &str) -> bool {
        path == "sub" || find(&self.others, path).is_some()
    }

    /// A claim that is a text, a list of texts, or an object whose members' names are its values.
    pub fn values(&self, path: &str) -> Vec<&str> {
        match find(&self.others, path) {
            None if path == "sub" => vec![&self.subject],
            Some(Value::String(text)) => vec![text],
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            Some(Value::Object(members)) => members.keys().map(String::as_str).collect(),
            _ => Vec::new(),
        }
    }

    pub fn name(&self) -> &str {
        let mut given =
            [NAME_CLAIM].into_iter().chain(OTHER_NAME_CLAIMS).filter_map(|it| self.others.get(it)?.as_str());
        given.find(|name| !name.trim().is_empty()).unwrap_or_default()
    }
}

/// A dot leads into a nested object, unless it is part of a name, as in `https://example.org/roles`.
fn find<'a>(claims: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    let nested = |(dot, _)| find(claims.get(&path[..dot])?.as_object()?, &path[dot + 1..]);
    claims.get(path).or_else(|| path.match_indices('.').find_map(nested))
}

fn refused(fault: &str, details: impl Into<Cause>) -> Problem {
    Problem::forbidden(format!("the provider's ID token {fault}")).with_details(details)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_claim_may_be_nested_have_dots_in_its_name_and_be_a_text_a_list_or_an_object() {
        let claims: Claims = serde_json::from_value(json!({
            "sub": "7",
            "role": "a",
            "realm_access": {"roles": ["b", 1, "c"]},
            "resource_access": {"paste.example.org": {"roles": ["d"]}},
            "https://example.org/roles": {"e": {"since": 1}},
        }))
        .unwrap();
        for (path, expected) in [
            ("sub", &["7"][..]),
            ("role", &["a"]),
            ("realm_access.roles", &["b", "c"]),
            ("resource_access.paste.example.org.roles", &["d"]),
            ("https://example.org/roles", &["e"]),
            ("role.a", &[]),
            ("roles", &[]),
        ] {
            assert_eq!((claims.values(path), claims.has(path)), (expected.to_vec(), !expected.is_empty()), "{path}");
        }
    }

    #[test]
    fn the_name_is_the_preferred_one_and_never_the_email_claim() {
        let name = |claims| serde_json::from_value::<Claims>(claims).unwrap().name().to_owned();
        assert_eq!(name(json!({"sub": "7", "name": "Ada L", "preferred_username": "ada"})), "ada");
        assert_eq!(name(json!({"sub": "7", "name": "Ada L", "preferred_username": ""})), "Ada L");
        assert_eq!(name(json!({"sub": "7", "email": "ada@example.org"})), "");
    }
}
