//! `GET /assets/NAME`: the style sheet, the scripts and the icon, all inside the binary.

use std::sync::LazyLock;

use actix_web::http::StatusCode;
use actix_web::http::header::CACHE_CONTROL;
use actix_web::{HttpRequest, HttpResponse};
use maud::{Markup, html};

use crate::http::{HttpResult, Problem};

const STYLES: &str = concat!(
    include_str!("../../assets/base.css"),
    include_str!("../../assets/paste.css"),
    include_str!("../../assets/data.css"),
);

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ICON: &str = include_str!("../../assets/icon.svg");

/// Name, media type and content.
const ASSETS: [(&str, &str, &str); 6] = [
    ("spillway.css", "text/css; charset=utf-8", STYLES),
    // `login.js` goes first, since it restores the fragment that the rest reads.
    ("spillway.js", SCRIPT, concat!(include_str!("../../assets/login.js"), include_str!("../../assets/spillway.js"))),
    ("compose.js", SCRIPT, include_str!("../../assets/compose.js")),
    ("decrypt.js", SCRIPT, include_str!("../../assets/decrypt.js")),
    ("privatebin.js", SCRIPT, include_str!("../../assets/privatebin.js")),
    ("icon.svg", "image/svg+xml", ICON),
];

/// Changes whenever an asset does.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let all = ASSETS.map(|(.., content)| content).concat();
    format!("v={:.12}", blake3::hash(all.as_bytes()).to_hex().as_str())
});

pub fn route(name: &str) -> String {
    format!("/assets/{name}?{}", *VERSION)
}

/// Loads a script that only some pages need.
pub fn script(base_path: String, name: &str) -> Markup {
    html! { script type="module" src={ (base_path) (route(name)) } {} }
}

pub async fn get(request: HttpRequest) -> HttpResult {
    let found = ASSETS.into_iter().find(|(name, ..)| request.match_info().get("name") == Some(*name));
    let (_, media_type, content) = found.ok_or(Problem::new(StatusCode::NOT_FOUND, "no such asset"))?;
    let mut reply = HttpResponse::Ok();
    // In an upgrade, a page of one release may get the assets of another, which must not be cached.
    if request.query_string() == *VERSION {
        reply.insert_header((CACHE_CONTROL, "public, max-age=31536000, immutable"));
    }
    // An import names the version too, so that it is cached, and is the module that the page has loaded already.
    Ok(reply.content_type(media_type).body(content.replace(".js\";", &format!(".js?{}\";", *VERSION))))
}

/// Browsers request `/favicon.ico` along with a raw paste. With no route, that would count as a guess at a key.
pub async fn favicon() -> HttpResponse {
    HttpResponse::Ok().content_type("image/svg+xml").body(ICON)
}

/// Crawlers may visit only the front page: a crawler that followed a raw link could burn a paste.
pub async fn robots() -> &'static str {
    "User-agent: *\nAllow: /$\nDisallow: /\n"
}
