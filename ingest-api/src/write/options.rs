//! An upload's options, wherever they are given: in the query, as parts of a form, or as members of JSON.

use actix_web::HttpRequest;
use percent_encoding::percent_decode_str;
use spillway_domain::time::Expiry;
use spillway_domain::{Visibility, paste};

use crate::file_names::base_name;
use crate::highlight::is_language;
use crate::http::{HttpResult, Problem, extension, quote};

pub const NAMES: [&str; 5] = ["expires", "title", "syntax", "visibility", "burn"];

#[derive(Default)]
pub struct UploadOptions {
    pub expires: Option<Expiry>,
    pub title: Option<String>,
    pub syntax: Option<String>,
    pub visibility: Visibility,
    pub burn: bool,
    given: [bool; NAMES.len()],
}

impl UploadOptions {
    /// The options in the query, and rustypaste's `expire` header.
    pub fn of(request: &HttpRequest) -> HttpResult<Self> {
        let mut options = Self::default();
        for expire in request.headers().get_all("expire") {
            // To rustypaste `1M` is a month.
            options.set("expires", String::from_utf8_lossy(expire.as_bytes()).replace('M', "mo").as_bytes())?;
        }
        for pair in request.query_string().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            // A query's `+` is a space, but people type `c++` and `09:30:00+02:00` as they are.
            let is_literal = name == "syntax" || (name == "expires" && value.contains(':'));
            let value = if is_literal { value.to_owned() } else { value.replace('+', " ") };
            options
                .set(&percent_decode_str(name).decode_utf8_lossy(), &percent_decode_str(&value).collect::<Vec<_>>())?;
        }
        Ok(options)
    }

    /// An empty title or syntax is none. Any other empty value is refused: `expires=$UNSET` must not mean for ever.
    pub fn set(&mut self, name: &str, value: &[u8]) -> HttpResult<()> {
        let position = NAMES.iter().position(|known| *known == name).ok_or_else(|| unknown(name))?;
        if std::mem::replace(&mut self.given[position], true) {
            return Err(Problem::invalid(format!("the option `{name}` is given twice")));
        }
        let value = str::from_utf8(value).map_err(|_| Problem::invalid(format!("the option `{name}` is not UTF-8")))?;
        let unless_empty = |()| (!value.is_empty()).then(|| value.to_owned());
        match (name, value) {
            ("expires", _) => self.expires = Some(value.parse()?),
            ("title", _) => self.title = paste::check_title(value).map(unless_empty)?,
            ("syntax", _) => self.syntax = paste::check_syntax(value).map(unless_empty)?,
            ("visibility", _) => self.visibility = paste::parse_visibility(value)?,
            ("burn", "true" | "1") => self.burn = true,
            ("burn", "false" | "0") => self.burn = false,
            _ => return Err(Problem::invalid("`burn` is `true`, `1`, `false` or `0`")),
        }
        Ok(())
    }

    /// A file's name is the title and its extension the syntax, unless the uploader gave those, even as empty.
    pub fn name_after(&mut self, path: &str) {
        let name = base_name(path).unwrap_or_default();
        if !self.is_given("title") && !name.is_empty() && paste::check_title(name).is_ok() {
            self.title = Some(name.to_owned());
        }
        if !self.is_given("syntax") {
            // Any other ending is part of the name, and names stay out of the lake.
            self.syntax = extension(name).filter(|ending| is_language(ending)).map(str::to_ascii_lowercase);
        }
    }

    pub fn is_given(&self, name: &str) -> bool {
        NAMES.into_iter().zip(self.given).any(|option| option == (name, true))
    }
}

pub fn unknown(name: &str) -> Problem {
    Problem::invalid(format!("unknown option {}: the options are `{}`", quote(name), NAMES.join("`, `")))
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    #[test]
    fn a_plus_in_the_query_is_a_space_except_in_a_syntax() {
        let request = TestRequest::with_uri("/?title=a+b&syntax=c++").to_http_request();
        let options = UploadOptions::of(&request).unwrap();
        assert_eq!((options.title.as_deref(), options.syntax.as_deref()), (Some("a b"), Some("c++")));
    }

    #[test]
    fn an_empty_expiry_and_an_option_that_is_given_twice_are_refused() {
        assert!(UploadOptions::default().set("expires", b"").is_err());
        let mut options = UploadOptions::default();
        assert!(options.set("title", b"").is_ok() && options.set("title", b"x").is_err());
    }
}
