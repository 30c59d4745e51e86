//! An encrypted paste's page. It holds nothing of the paste: `decrypt.js` fetches that, and fills in the hidden parts.

use actix_web::HttpResponse;
use maud::{Markup, html};
use spillway_domain::install::Install;
use spillway_domain::paste::Paste;

use super::{afterword, badges, facts, title, token};
use crate::pages::{Icon, Page, assets, copyable};

pub fn render(install: &Install, page: &Page, paste: &Paste) -> HttpResponse {
    let (key, link) = (paste.link, page.urls().encrypted(paste.link));
    let content = html! {
        (assets::script(page.url(""), "decrypt.js"))
        div #encrypted data-source=(page.url(format_args!("/?{key}"))) data-burns[paste.burn] {
            section #locked.card.message.fiery[paste.burn] {
                (if paste.burn { Icon::FLAME } else { Icon::LOCK })
                h1 { @if paste.burn { "This paste can be read only once" } @else { "This paste is encrypted" } }
                noscript { p { "Only a script can decrypt it. Turn scripts on, or use " code { "spillway get" } "." } }
                p #refusal.notice.bad role="alert" hidden { (Icon::WARNING) span {} }
                @if paste.burn { (burn_question(page, paste, &link, token::rights(install, page, paste).is_some())) }
                @if !paste.burn && token::is_fresh(install, page, paste) {
                    p.scripted { "Pasted. Pass this link on, and any password by another way." }
                    (copyable("fresh", "Link to pass on", &link))
                }
                form #unlock.row hidden {
                    label.field { "Password" input type="password" required autocomplete="off"; }
                    button.primary { "Decrypt" }
                }
                p #kept.quiet hidden { "The server no longer has it. Stay on this page, which keeps it until it opens." }
            }
            div #opened hidden { (opened(install, page, paste, &link)) }
        }
        @if !paste.burn { (afterword(page, paste, html! {})) }
    };
    if !paste.burn {
        page.count_visit("detail", Some(paste.id));
    }
    page.render(title(paste), content)
}

fn burn_question(page: &Page, paste: &Paste, link: &str, is_author: bool) -> Markup {
    html! {
        div #question hidden {
            @if is_author {
                p { "Pass this link on. The first person to open the paste destroys it, and that includes you." }
                (copyable("link", "Link", link))
            } @else {
                p { "Opening it destroys it. Be ready to copy what you need." }
            }
            div.actions {
                button #burn.primary[!is_author] type="button" { "Open and burn" }
                @if is_author { a.button href=(page.url(format_args!("/{}/delete", paste.link))) { "Delete" } }
            }
        }
    }
}

fn opened(install: &Install, page: &Page, paste: &Paste, link: &str) -> Markup {
    let download = html! { a.button.download { (Icon::DOWNLOAD) span { "Download" } } };
    html! {
        @if paste.burn {
            p.notice.warn { (Icon::FLAME) span { "This paste is burnt. Once you leave this page, it is gone for good." } }
        } @else {
            div.notice.good {
                (Icon::LOCK)
                span { @if token::is_fresh(install, page, paste) { "Pasted. " } "The key is in the link, and the server never had it." }
                (copyable("link", "Link", link))
            }
        }
        header.heading { h1 { bdi #title { (title(paste)) } (badges(paste)) } ul.facts { (facts(paste)) } }
        article #message.card.paste {
            div.toolbar {
                label.switch.wrap { input type="checkbox" checked; (Icon::WRAP) "Wrap" }
                span.spacer {}
                button.copy type="button" { (Icon::COPY) span { "Copy" } }
                (download)
            }
            pre #text.code.unnumbered tabindex="0" { code {} }
        }
        template #attachment {
            article.card.paste {
                div.toolbar { h2.file-name { bdi {} } span.spacer {} (download) }
                div.image hidden { img alt="The attached image"; }
            }
        }
    }
}
