//! Accounts that belong to a provider of single sign-on. The index maps a keyed hash of the issuer and the subject to
//! a user. Nothing else that the provider says of a person, such as a name or an e-mail address, ever finds an account.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rights::Role;
use super::user::{AccountError, SignOn, User, change, create, find_user};
use crate::install::Install;
use crate::stores::documents::{Document, Documents};
use crate::stores::index::{Collection, Index};
use crate::time::{self, Lifetime};
use crate::{StoreError, StoreResult, UserName, check_format, to_json};

const LINKS: Documents<Link> = Documents::new(Collection::Identities, "");
const FORMAT: u32 = 1;
/// A first login takes three rounds, and two more whenever someone else takes the name that it chose.
const MAX_ROUNDS: usize = 12;
/// A name that is taken is tried with each of these numbers, and then with a random one.
const NUMBERS: std::ops::RangeInclusive<u32> = 2..=9;
/// Leaves room for the number.
const MAX_STEM_CHARS: usize = 48;
const FALLBACK_STEM: &str = "user";

/// One person at one provider.
pub struct Identity(Document<Link>);

/// It is written before its user, so a crash or a race between the two never leaves an account that nobody can enter.
#[derive(Serialize, Deserialize)]
struct Link {
    format: u32,
    name: UserName,
    /// The link holds only if the user of that name has this id.
    user_id: String,
}

impl Identity {
    pub fn new(install: &Install, issuer: &str, subject: &str) -> Self {
        let key = install.derive_key("spillway identity v1");
        Self(LINKS.named(blake3::keyed_hash(&key, to_json(&(issuer, subject)).as_bytes())))
    }

    /// Records a login that the provider has vouched for, and makes the account at the first, with a name like `wish`.
    pub async fn log_in(
        &self,
        index: &dyn Index,
        wish: &str,
        role: Role,
        key_lifetime: Lifetime,
    ) -> Result<User, AccountError> {
        let after = |period: time::Period| time::now().checked_add(period.0).unwrap_or(Timestamp::MAX);
        let sign_on = SignOn { keys_until: key_lifetime.0.map(after) };
        for _ in 0..MAX_ROUNDS {
            let old = self.0.revision(index).await?;
            if let Some(link) = old.as_ref().map(|old| old.value.checked()).transpose()? {
                match find_user(index, &link.name).await? {
                    Some(user) if user.id == link.user_id => return link.refresh(index, role, sign_on).await,
                    Some(_) => {}
                    None => match create(index, link.new_user(role, sign_on)).await {
                        Ok(_) | Err(AccountError::Taken(_)) => continue,
                        Err(error) => return Err(error),
                    },
                }
            }
            let User { id, name, .. } = User::new(free_name(index, wish).await?, role);
            self.0.swap(index, old.as_ref(), &Link { format: FORMAT, name, user_id: id }, None).await?;
        }
        Err(StoreError::unavailable("the index", "too many logins are making an account of one name").into())
    }

    /// For someone to whom the provider gives no role any more: ends their sessions, and stops their API keys.
    pub async fn withdraw(&self, index: &dyn Index) -> Result<(), AccountError> {
        let Some(link) = self.0.get(index).await? else { return Ok(()) };
        let withdraw = |user: &mut User| {
            if user.id == link.user_id {
                user.sign_on = Some(SignOn { keys_until: Some(Timestamp::UNIX_EPOCH) });
                user.generation += 1;
            }
            Ok(())
        };
        match change(index, &link.checked()?.name, withdraw).await {
            Err(AccountError::NoUser(_)) => Ok(()),
            outcome => outcome,
        }
    }
}

impl Link {
    fn checked(&self) -> StoreResult<&Self> {
        check_format("an identity of single sign-on", self.format, FORMAT).map(|()| self)
    }

    fn new_user(&self, role: Role, sign_on: SignOn) -> User {
        User { id: self.user_id.clone(), sign_on: Some(sign_on), ..User::new(self.name.clone(), role) }
    }

    async fn refresh(&self, index: &dyn Index, role: Role, sign_on: SignOn) -> Result<User, AccountError> {
        change(index, &self.name, |user| {
            // Another id means that the account has just been erased.
            if user.disabled || user.id != self.user_id {
                return Err(AccountError::Disabled);
            }
            (user.role, user.sign_on) = (role, Some(sign_on));
            Ok(user.clone())
        })
        .await
    }
}

async fn free_name(index: &dyn Index, wish: &str) -> Result<UserName, AccountError> {
    let stem = stem(wish);
    for name in std::iter::once(stem.clone()).chain(NUMBERS.map(|number| format!("{stem}-{number}"))) {
        let name = name.parse()?;
        if find_user(index, &name).await?.is_none() {
            return Ok(name);
        }
    }
    Ok(format!("{stem}-{:08x}", rand::random::<u32>()).parse()?)
}

/// Some providers give an e-mail address as the name. Names reach the lake, so its domain is left out.
fn stem(wish: &str) -> String {
    let local = wish.split('@').next().unwrap_or_default();
    let words = local.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c)).filter(|word| !word.is_empty());
    let joined: String = Vec::from_iter(words).join("-").chars().take(MAX_STEM_CHARS).collect();
    Some(joined.trim_matches(['.', '_', '-'])).filter(|stem| !stem.is_empty()).unwrap_or(FALLBACK_STEM).to_owned()
}

/// Deletes the links to a name, even those that a crash left without a user.
pub(super) async fn discard_all_of(index: &dyn Index, user: &UserName) -> StoreResult<()> {
    for (hash, link) in LINKS.all(index).await? {
        if link.value.checked()?.name.folded() == user.folded() {
            LINKS.named(hash).delete(index, &link).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_wish_gives_a_name_that_is_valid_with_a_number_and_is_no_address() {
        let long = "x".repeat(300);
        for (wish, expected) in [
            ("Ada.L", "Ada.L"),
            ("ada@example.org", "ada"),
            (" Ada  <b>L ", "Ada-b-L"),
            ("अदा", "user"),
            ("..", "user"),
            ("", "user"),
            (&long, &long[..MAX_STEM_CHARS]),
        ] {
            assert_eq!(stem(wish), expected);
            assert!(format!("{}-ffffffff", stem(wish)).parse::<UserName>().is_ok());
        }
    }
}
