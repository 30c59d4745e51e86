//! Single sign-on by OpenID Connect.

use std::path::PathBuf;

use super::{DAY, HOUR, Secret, list};
use crate::Invalid;
use crate::accounts::Role;
use crate::time::{Lifetime, Period};

/// At many providers, people choose these for themselves.
const SELF_CHOSEN_CLAIMS: [&str; 4] = ["email", "name", "nickname", "preferred_username"];

sections! {
    Oidc {
        /// The provider's URL, exactly as its tokens give it. It turns single sign-on on.
        issuer: Option<String> = None,
        /// Spillway's id at the provider.
        client_id: Option<String> = None,
        /// Goes with `client_id`, unless that is a public client.
        client_secret: Option<Secret> = None,
        /// A PEM file of the authorities to trust in place of the system's.
        ca_file: Option<PathBuf> = None,
        /// What the login page calls the provider.
        label: String = "single sign-on".into(),
        /// Asked for beside `openid`.
        #[serde(deserialize_with = "list")]
        scopes: Vec<String> = vec!["profile".into()],
        /// The claim whose values give roles. Dots lead into nested objects.
        role_claim: Option<String> = None,
        /// The values of `role_claim` that give the role `admin`.
        #[serde(deserialize_with = "list")]
        admins: Vec<String> = Vec::new(),
        /// Those that give `analyst`.
        #[serde(deserialize_with = "list")]
        analysts: Vec<String> = Vec::new(),
        /// Those that give `producer`.
        #[serde(deserialize_with = "list")]
        producers: Vec<String> = Vec::new(),
        /// Those that give `user`.
        #[serde(deserialize_with = "list")]
        users: Vec<String> = Vec::new(),
        /// The role of someone who has none of those values. By default they are refused.
        default_role: Option<Role> = None,
        /// How long a browser stays logged in before the provider is asked again.
        login_lifetime: Period = Period::seconds(12 * HOUR),
        /// How long after a user's last login their API keys are taken.
        key_lifetime: Lifetime = Lifetime(Some(Period::seconds(30 * DAY))),
    }
}

impl Oidc {
    /// The role that these values of `role_claim` give. A user has one role, so the first that matches wins.
    pub fn role_for(&self, values: &[&str]) -> Option<Role> {
        let matches = |(_, wanted): &(Role, &[String])| wanted.iter().any(|value| values.contains(&value.as_str()));
        self.values_by_role().into_iter().find(matches).map(|(role, _)| role).or(self.default_role)
    }

    /// The rules that span these settings.
    pub fn check(&self) -> Result<(), Invalid> {
        let lists = "`oidc.admins`, `oidc.analysts`, `oidc.producers` or `oidc.users`";
        let has_values = self.values_by_role().iter().any(|(_, values)| !values.is_empty());
        let self_chosen = self.role_claim.as_deref().filter(|claim| SELF_CHOSEN_CLAIMS.contains(claim));
        let cause = if *self == Self::default() {
            return Ok(());
        } else if self.issuer.is_none() || self.client_id.as_ref().is_none_or(String::is_empty) {
            "single sign-on needs the settings `oidc.issuer` and `oidc.client_id`".to_owned()
        } else if self.role_claim.is_some() != has_values {
            format!("setting `oidc.role_claim` goes together with {lists}")
        } else if !has_values && self.default_role.is_none() {
            format!("nobody could log in by single sign-on: set `oidc.role_claim` with {lists}; or `oidc.default_role`")
        } else if let Some(claim) = self_chosen {
            format!("setting `oidc.role_claim`: people may be able to choose their own `{claim}`, so it gives no role")
        } else {
            return Ok(());
        };
        Err(Invalid(cause))
    }

    fn values_by_role(&self) -> [(Role, &[String]); 4] {
        [
            (Role::Admin, &self.admins),
            (Role::Analyst, &self.analysts),
            (Role::Producer, &self.producers),
            (Role::User, &self.users),
        ]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn with_provider(mut settings: Value) -> Oidc {
        (settings["issuer"], settings["client_id"]) = (json!("https://id.example.org"), json!("spillway"));
        serde_json::from_value(settings).unwrap()
    }

    #[test]
    fn the_first_role_that_matches_wins_and_without_one_there_is_only_the_default() {
        let oidc = with_provider(json!({"admins": "ops", "analysts": "data, finance", "users": ["staff"]}));
        assert_eq!(oidc.role_for(&["staff", "finance", "ops"]), Some(Role::Admin));
        assert_eq!(oidc.role_for(&["staff", "finance"]), Some(Role::Analyst));
        assert_eq!(oidc.role_for(&["Ops", "admin"]), None);
        assert_eq!(Oidc { default_role: Some(Role::User), ..oidc }.role_for(&[]), Some(Role::User));
    }

    #[test]
    fn settings_that_are_half_given_or_let_people_choose_their_role_are_refused() {
        assert_eq!(Oidc::default().check(), Ok(()));
        assert_eq!(with_provider(json!({"default_role": "user"})).check(), Ok(()));
        assert_eq!(with_provider(json!({"role_claim": "groups", "users": "staff"})).check(), Ok(()));
        for (oidc, cause) in [
            (Oidc { client_id: Some("spillway".into()), ..Oidc::default() }, "`oidc.issuer`"),
            (with_provider(json!({})), "nobody could log in"),
            (with_provider(json!({"admins": "ops"})), "goes together"),
            (with_provider(json!({"role_claim": "groups", "default_role": "user"})), "goes together"),
            (with_provider(json!({"role_claim": "email", "admins": "ada@example.org"})), "their own `email`"),
        ] {
            assert!(oidc.check().unwrap_err().0.contains(cause), "{cause}");
        }
    }
}
