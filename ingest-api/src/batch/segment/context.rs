//! The column `context`: what a message says of its app, device and campaign, without its client's address.

use std::borrow::Cow;
use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use spillway_domain::to_json;

use crate::batch::items;
use crate::http::{HttpResult, Object};

/// The names of members that hold an address, in lower case and without signs. Segment's own is `ip`.
const ADDRESS_NAMES: [&str; 9] =
    ["ip", "ipv4", "ipv6", "ipaddress", "clientip", "remoteaddr", "remoteaddress", "xforwardedfor", "forwarded"];
/// Under a name with one of these, `1.2.3.4` is no address.
const VERSION_WORDS: [&str; 2] = ["version", "build"];

type Member<'a> = (Cow<'a, str>, &'a str);

/// One object of the members of `contexts`, and then `others`. Of two with one name, the first stays.
pub fn merge<'a>(
    contexts: [Option<&'a str>; 2],
    others: impl Iterator<Item = Member<'a>>,
) -> HttpResult<Option<String>> {
    let mut members = Vec::new();
    for context in contexts.into_iter().flatten() {
        members.extend(Object::parse_with_repeats(context.as_bytes())?.into_members());
    }
    members.extend(others);
    let mut names = HashSet::new();
    members.retain(|(name, _)| names.insert(name.clone()));
    Ok(Some(object_of(members.into_iter())?).filter(|object| object != "{}"))
}

fn object_of<'a>(members: impl Iterator<Item = Member<'a>>) -> HttpResult<String> {
    let write = |(name, json): Member| Ok(format!("{}:{}", to_json(&name), without_addresses(json)?));
    let members = members.filter(|(name, json)| !is_address(name, json)).map(write);
    Ok(format!("{{{}}}", members.collect::<HttpResult<Vec<_>>>()?.join(",")))
}

/// The limit on an item's depth bounds this recursion.
fn without_addresses(json: &str) -> HttpResult<Cow<'_, str>> {
    Ok(match json.as_bytes() {
        object @ [b'{', ..] => object_of(Object::parse_with_repeats(object)?.into_members())?.into(),
        array @ [b'[', ..] => {
            let clean = |element| Ok(without_addresses(&String::from_utf8_lossy(element))?.into_owned());
            format!("[{}]", items::elements(array).map(clean).collect::<HttpResult<Vec<_>>>()?.join(",")).into()
        }
        _ => json.into(),
    })
}

/// By its name, or by a value that is an address or starts a list of them, as in any proxy's header.
fn is_address(name: &str, json: &str) -> bool {
    let letters = || name.chars().filter(char::is_ascii_alphanumeric).map(|it| it.to_ascii_lowercase());
    let is_version = || VERSION_WORDS.iter().any(|word| letters().collect::<String>().contains(word));
    let value = json.trim_start_matches(['[', ' ', '\t', '\r', '\n']).strip_prefix('"');
    let first = value.and_then(|text| text.split(['"', ',']).next()).unwrap_or_default().trim();
    let parses = first.parse::<IpAddr>().is_ok() || first.parse::<SocketAddr>().is_ok();
    ADDRESS_NAMES.iter().any(|known| letters().eq(known.chars())) || (parses && !is_version())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_go_at_any_depth_and_the_rest_keeps_its_digits() {
        let own =
            r#"{"\u0069p": "192.0.2.1", "app": {"version": "1.2.3.4", "hops": [{"Client_IP": "::1", "n": 1.10}]}}"#;
        let merged = merge([Some(own), Some(r#"{"app": 1, "ip": "192.0.2.2", "locale": "de"}"#)], [].into_iter());
        assert_eq!(merged.unwrap().unwrap(), r#"{"app":{"version":"1.2.3.4","hops":[{"n":1.10}]},"locale":"de"}"#);
    }

    #[test]
    fn an_address_goes_under_any_name() {
        let headers = r#"{"x-real-ip": "192.0.2.1", "forwarded": "for=192.0.2.1", "via": "192.0.2.1, 10.0.0.1",
            "peer": "[2001:db8::1]:443", "ips": ["::ffff:192.0.2.1"], "agent": "Chrome/120.0.0.0"}"#;
        assert_eq!(merge([Some(headers), None], [].into_iter()).unwrap().unwrap(), r#"{"agent":"Chrome/120.0.0.0"}"#);
    }
}
