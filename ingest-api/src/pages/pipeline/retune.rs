//! The form that retunes a flow, and what follows it. Current values are placeholders, so only typed ones are set.

use std::collections::BTreeMap;

use maud::{Markup, html};
use url::form_urlencoded::Serializer;

use crate::http::Problem;
use crate::pages::{Icon, Page, error_notice};

type Tuning = BTreeMap<&'static str, String>;

/// A form whose values were refused.
pub struct Attempt<'a> {
    pub flow: &'a str,
    pub values: &'a [(String, String)],
}

pub fn popover(page: &Page, flow: &str, tuning: &Tuning) -> Markup {
    let cancel = html! { button type="button" popovertarget={ "retune-" (flow) } { "Cancel" } };
    html! {
        form.card.retune id={ "retune-" (flow) } popover method="post" action=(action(page, flow)) {
            (fields(Attempt { flow, values: &[] }, tuning, None, cancel))
        }
    }
}

/// The form as it was sent, with the cause.
pub fn refused(page: &Page, attempt: Attempt, tuning: &Tuning, refusal: &Problem) -> Markup {
    let cancel = html! { a.button href=(page.url(format_args!("/pipeline#consumer-{}", attempt.flow))) { "Cancel" } };
    html! { form.card.retune method="post" action=(action(page, attempt.flow)) { (fields(attempt, tuning, Some(refusal), cancel)) } }
}

/// The query of the address that confirms these values.
pub fn confirming(Attempt { flow, values }: Attempt) -> String {
    let keys: Vec<&str> = values.iter().map(|(key, _)| key.as_str()).collect();
    Serializer::new(String::new()).append_pair("flow", flow).append_pair("show", &keys.join(" ")).finish()
}

/// The address names only the keys. Their values are the flow's own, so no link can claim a change that was not made.
pub fn confirmation(page: &Page, flow: &str, tuning: &Tuning) -> Markup {
    let keys = page.query("show").filter(|_| page.query("flow").as_deref() == Some(flow)).unwrap_or_default();
    let shown = tuning.iter().filter(|(key, _)| keys.split(' ').any(|asked| asked == **key));
    let values: Vec<String> = shown.map(|(key, value)| format!("{key} is {value}")).collect();
    html! { @if !values.is_empty() { p.notice.good role="status" { (Icon::TICK) " Now " (values.join(", and ")) "." } } }
}

fn action(page: &Page, flow: &str) -> String {
    page.url(format_args!("/pipeline/{flow}/retune"))
}

fn fields(Attempt { flow, values }: Attempt, tuning: &Tuning, refusal: Option<&Problem>, cancel: Markup) -> Markup {
    html! {
        h2 { "Retune " (flow) }
        (error_notice(refusal))
        p.quiet { "An empty box keeps its value, and " code { "default" } " goes back to the settings." }
        @for (key, current) in tuning {
            @let typed = values.iter().find(|(name, _)| name == key).map(|(_, value)| value);
            @let is_wrong = refusal.is_some_and(|refusal| refusal.cause.contains(&format!("`{key}`")));
            label.field {
                (key)
                input name=(key) value=[typed] placeholder=(current) autocomplete="off" autofocus[is_wrong]
                    aria-invalid=[is_wrong.then_some("true")];
            }
        }
        div.actions { button.primary { "Apply" } (cancel) }
    }
}
