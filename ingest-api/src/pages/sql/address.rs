//! A query, and perhaps a download of its result, as an address. A long query is compressed.

use std::io::Read;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use spillway_domain::services::sql::MAX_QUERY_BYTES;
use url::form_urlencoded::Serializer;

use crate::body::Form;
use crate::http::{HttpResult, Problem};
use crate::pages::Page;

/// Up to here a query stays readable in its address.
const MAX_PLAIN_BYTES: usize = 2000;
/// Proxies take 8 KiB in a line, and the login page's address has to hold this one.
const MAX_ADDRESS_BYTES: usize = 7000;

pub struct Request {
    pub query: String,
    /// The file's extension, and the pin of the rows that were shown.
    pub download: Option<(String, String)>,
}

impl Request {
    pub fn to_run(query: &str) -> Self {
        Self { query: query.into(), download: None }
    }

    pub fn of_form(form: &Form) -> Self {
        let extension = Some(form.text("download").to_string()).filter(|extension| !extension.is_empty());
        let download = extension.map(|extension| (extension, form.text("pin").to_string()));
        Self { query: form.text("query").replace("\r\n", "\n"), download }
    }

    pub fn of_address(page: &Page) -> HttpResult<Self> {
        let query = match page.query("packed") {
            Some(packed) => unpack(&packed).ok_or(Problem::invalid("this query's address is broken or cut short"))?,
            None => page.query("query").unwrap_or_default(),
        };
        Ok(Self {
            query,
            download: page.query("download").map(|extension| (extension, page.query("pin").unwrap_or_default())),
        })
    }

    /// `None` if it would be too long.
    pub fn route(&self) -> Option<String> {
        let with = |name, query: &str| {
            let download = self.download.iter().flat_map(|(extension, pin)| [("download", extension), ("pin", pin)]);
            format!("/sql?{}", Serializer::new(String::new()).append_pair(name, query).extend_pairs(download).finish())
        };
        let plain = Some(with("query", &self.query)).filter(|route| route.len() <= MAX_PLAIN_BYTES);
        plain.or_else(|| Some(with("packed", &pack(&self.query)?))).filter(|route| route.len() <= MAX_ADDRESS_BYTES)
    }
}

fn pack(query: &str) -> Option<String> {
    let mut packed = Vec::new();
    DeflateEncoder::new(query.as_bytes(), Compression::default()).read_to_end(&mut packed).ok()?;
    Some(BASE64_URL_SAFE_NO_PAD.encode(packed))
}

/// One byte past the limit is enough for the query to be refused, and not run in part.
fn unpack(packed: &str) -> Option<String> {
    let (packed, mut query) = (BASE64_URL_SAFE_NO_PAD.decode(packed).ok()?, String::new());
    DeflateDecoder::new(&packed[..]).take(MAX_QUERY_BYTES as u64 + 1).read_to_string(&mut query).ok()?;
    Some(query)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_was_cut_short_gives_no_query_rather_than_a_part() {
        let query: String = (0..500).map(|n| format!("SELECT {n} UNION ")).collect();
        let packed = pack(&query).unwrap();
        assert_eq!(unpack(&packed), Some(query));
        assert!((0..packed.len()).step_by(4).skip(1).all(|end| unpack(&packed[..end]).is_none()));
    }
}
