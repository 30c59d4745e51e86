//! The live page of the pipeline, for admins. The script keeps it current by asking for the same page again.

mod picture;
mod watch;

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use bytesize::ByteSize;
use maud::{Markup, html};
use spillway_domain::accounts::Role;
use spillway_domain::services::pipeline::{HotPaste, Rejected, Status, StoreState};
use spillway_domain::stores::log::Topic;

pub use self::watch::Watch;
use self::watch::{History, KEPT_FOR, Reading};
use super::frame::Frame;
use super::parts::chart::{self, Series};
use super::parts::{Fields, Icon, complaint, words};
use crate::node::Node;
use crate::problem::Problem;

/// The plots take the shortest of these that holds every reading.
const WINDOWS: [Duration; 3] = [Duration::from_secs(60), Duration::from_secs(120), KEPT_FOR];

/// It counts no visit: the page would be watching itself.
pub async fn show(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    page(&Frame::open_for(Role::Admin, &node, &request).await?, None).await
}

pub async fn steer(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::Admin, &node, &request).await?;
    let (console, flow) = (&node.services.pipeline, request.match_info().query("flow"));
    let outcome = match request.match_info().query("order") {
        "pause" => console.pause(flow).await,
        "resume" => console.resume(flow).await,
        "retune" => {
            let sent = Fields::receive(&node, &request, payload).await?;
            let filled =
                sent.all().map(|(key, value)| (key, value.trim().to_owned())).filter(|(_, value)| !value.is_empty());
            console.retune(flow, &filled.collect::<Vec<_>>()).await
        }
        _ => return Err(Problem::new(StatusCode::NOT_FOUND, "a flow takes `pause`, `resume` and `retune`")),
    };
    node.pages.watch.note_a_change().await;
    match outcome {
        Ok(()) => Ok(frame.redirect("/pipeline").finish()),
        Err(error) => page(&frame, Some(&error.into())).await,
    }
}

async fn page(frame: &Frame<'_>, refusal: Option<&Problem>) -> Result<HttpResponse, Problem> {
    let history = frame.node.pages.watch.look(&*frame.node.services.pipeline).await?;
    let status = history.status();
    let content = html! {
        (complaint(refusal))
        div #live data-source=(frame.to("/pipeline")) {
            header.heading.split {
                h1 { "Pipeline" }
                ul.facts {
                    @for store in &status.stores {
                        @let is_up = store.state == StoreState::Up;
                        li { (store.name.name()) " " span.badge.good[is_up].bad[!is_up] { (store.state.name()) } }
                    }
                    li { (words::count(status.workers, "worker")) }
                    li {
                        span.scripted.pulse { "live" }
                        span.outdated role="status" { "no answer: these figures are old" }
                        a.unscripted href=(frame.to("/pipeline")) { "Refresh" }
                    }
                }
            }
            div { (alarms(status)) }
            (plots(&history))
            (picture::draw(frame, &history))
            (hottest(frame, &status.hottest))
            (rejects(&history.rejects))
        }
    };
    Ok(frame.form_page("Pipeline", content, refusal))
}

fn alarms(status: &Status) -> Markup {
    html! {
        @for problem in &status.problems { p.notice.bad { (Icon::Warning) span { (words::sentence(problem)) } } }
        @for warning in &status.warnings { p.notice.warn { (Icon::Warning) span { (words::sentence(warning)) } } }
    }
}

fn hottest(frame: &Frame<'_>, pastes: &[HotPaste]) -> Markup {
    html! {
        section.card.panel #hottest {
            header { h2 { "Hottest pastes" } }
            @if pastes.is_empty() {
                p.quiet { "None was read in the last ten seconds." }
            } @else {
                div.grid tabindex="0" role="region" aria-label="Hottest pastes" {
                    table {
                        thead {
                            tr {
                                th.number { "Id" } th { "Link" } th.number { "Reads a second" } th.number { "Size" }
                                th { "Made" } th { "Owner" }
                            }
                        }
                        tbody {
                            @for paste in pastes {
                                tr {
                                    td.number { (paste.paste_id) }
                                    td {
                                        @match &paste.key {
                                            Some(key) => a href=(frame.to(format_args!("/{key}"))) { (key) },
                                            None => i.quiet { "not public" },
                                        }
                                    }
                                    td.number { (words::rough(paste.reads_per_second)) }
                                    td.number { (ByteSize(paste.size.into()).to_string()) }
                                    td { (words::moment(paste.created_at)) }
                                    td { @if let Some(owner) = &paste.owner { (owner) } @else { i.quiet { "anonymous" } } }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn plots(history: &History) -> Markup {
    let window = WINDOWS.into_iter().find(|window| *window >= history.span()).unwrap_or(KEPT_FOR);
    let start = format!("{} ago", words::span(window));
    let plot = |what: &str, value: &dyn Fn(&Reading, Topic) -> Option<f64>| {
        let series = |topic: Topic| Series {
            name: topic.to_string(),
            points: history.plot(window, |reading| value(reading, topic)),
        };
        html! {
            section.card.panel {
                header { h2 { (what) } }
                (chart::lines(what, &Topic::ALL.map(series), &[&start, "now"]))
            }
        }
    };
    let longest_lag = |reading: &Reading, topic: Topic| {
        let consumers = reading.status.consumers.iter().filter(|consumer| consumer.topic == topic);
        consumers.filter_map(|consumer| consumer.lag).max().map(|lag| lag as f64)
    };
    html! {
        div.plots {
            (plot("Records arriving each second", &|reading, topic| history.arriving_at(reading, topic)))
            (plot("Records waiting to be stored", &longest_lag))
        }
    }
}

fn rejects(rejects: &[Rejected]) -> Markup {
    html! {
        section.card.panel {
            header { h2 { "Recent rejects" } }
            @if rejects.is_empty() {
                p.quiet { "None today or yesterday." }
            } @else {
                div.grid tabindex="0" role="region" aria-label="Recent rejects" {
                    table {
                        thead { tr { th { "Flow" } th.number { "Partition" } th.number { "Offset" } th { "Cause" } } }
                        tbody {
                            @for reject in rejects {
                                tr {
                                    td { (reject.flow) }
                                    td.number { (reject.partition) }
                                    td.number { (reject.offset) }
                                    td { (reject.cause) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
