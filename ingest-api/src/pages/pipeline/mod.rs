//! The live page of the pipeline, for admins. The script keeps it current by asking for the same page again.

mod diagram;
mod retune;

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::Data;
use bytesize::ByteSize;
use maud::{Markup, html};
use spillway_domain::accounts::Role;
use spillway_domain::services::pipeline::{HotPaste, Rejected, Status, StoreState};
use spillway_domain::stores::log::Topic;

use self::retune::Attempt;
use super::components::chart::{MAX_SERIES, Series};
use super::{Icon, Page, chart, error_notice, humanize, table};
use crate::body::{BodyLimit, Form, RequestBody};
use crate::http::{HttpResult, Problem};
use crate::pipeline_status::{HISTORY_SPAN, History, PipelineMonitor, Sample};

/// The plots take the shortest of these that holds every sample.
const WINDOWS: [Duration; 3] = [Duration::from_secs(60), Duration::from_secs(120), HISTORY_SPAN];

/// Counts no visit, or the page would be plotting its own refreshes.
pub async fn show(monitor: Data<PipelineMonitor>, page: Page) -> HttpResult {
    page.require(Role::Admin)?;
    render(&monitor, &page, None).await
}

pub async fn control_flow(monitor: Data<PipelineMonitor>, page: Page, body: RequestBody) -> HttpResult {
    page.require(Role::Admin)?;
    let (control, flow) = (&monitor.control, page.request.match_info().query("flow"));
    let mut values = Vec::new();
    let outcome = match page.request.match_info().query("order") {
        "pause" => control.pause(flow).await,
        "resume" => control.resume(flow).await,
        "retune" => {
            let parts = Form::receive(body, BodyLimit::FORM).await?.parts.into_iter();
            values.extend(parts.map(|part| (part.name, String::from_utf8_lossy(&part.content).trim().to_owned())));
            values.retain(|(_, value)| !value.is_empty());
            control.retune(flow, &values).await
        }
        _ => return Err(Problem::new(StatusCode::NOT_FOUND, "a flow takes `pause`, `resume` and `retune`")),
    };
    monitor.invalidate().await;
    let attempt = Attempt { flow, values: &values };
    match outcome {
        Ok(()) if values.is_empty() => Ok(page.redirect(format_args!("/pipeline#consumer-{flow}")).finish()),
        Ok(()) => Ok(page.redirect(format_args!("/pipeline?{}#consumer-{flow}", retune::confirming(attempt))).finish()),
        Err(error) => render(&monitor, &page, Some((&error.into(), attempt))).await,
    }
}

async fn render(monitor: &PipelineMonitor, page: &Page, refused: Option<(&Problem, Attempt<'_>)>) -> HttpResult {
    let history = monitor.sample().await?;
    let (status, refusal) = (history.status(), refused.as_ref().map(|(refusal, _)| *refusal));
    let form_again = refused.filter(|(_, attempt)| !attempt.values.is_empty()).and_then(|(refusal, attempt)| {
        let tuning = status.consumers.iter().find(|consumer| consumer.name == attempt.flow)?.tuning.as_ref()?;
        Some(retune::refused(page, attempt, tuning, refusal))
    });
    let content = html! {
        // Outside what the script refreshes, so that it stays.
        (form_again.unwrap_or_else(|| error_notice(refusal)))
        div #live data-source={ (page.url("/pipeline?")) (page.request.query_string()) } {
            header.heading.split {
                h1 { "Pipeline" }
                ul.facts {
                    @for store in &status.stores {
                        @let is_up = store.state == StoreState::Up;
                        li { (store.name.name()) " " span.badge.good[is_up].bad[!is_up] { (store.state.name()) } }
                    }
                    li { (humanize::count(status.workers, "worker")) }
                    li {
                        span.scripted.pulse { "live" }
                        span.outdated role="status" { "no answer: these figures are old" }
                        a.unscripted href=(page.url("/pipeline")) { "Refresh" }
                    }
                }
            }
            div { (alarms(status)) }
            (plots(&history))
            (diagram::draw(page, &history))
            (hottest(page, &status.hottest))
            (rejects(&history.rejects))
        }
    };
    Ok(page.render_form("Pipeline", content, refusal))
}

fn alarms(status: &Status) -> Markup {
    html! {
        @for problem in &status.problems { p.notice.bad { (Icon::WARNING) span { (humanize::sentence(problem)) } } }
        @for warning in &status.warnings { p.notice.warn { (Icon::WARNING) span { (humanize::sentence(warning)) } } }
    }
}

fn hottest(page: &Page, pastes: &[HotPaste]) -> Markup {
    let head = html! {
        th.number { "Id" } th { "Link" } th.number { "Reads a second" } th.number { "Size" }
        th { "Made" } th { "Owner" }
    };
    let row = |paste: &HotPaste| {
        html! {
            td.number { (paste.paste_id) }
            td {
                @match &paste.key {
                    Some(key) => a href=(page.url(format_args!("/{key}"))) { (key) },
                    None => i.quiet { "not public" },
                }
            }
            td.number { (humanize::approx(paste.reads_per_second)) }
            td.number { (ByteSize(paste.size.into()).to_string()) }
            td { (humanize::relative(paste.created_at)) }
            td { @if let Some(owner) = &paste.owner { (owner) } @else { i.quiet { "anonymous" } } }
        }
    };
    html! {
        section.card.panel #hottest {
            header { h2 { "Hottest pastes" } }
            @if pastes.is_empty() { p.quiet { "None was read in the last ten seconds." } }
            @else { (table("Hottest pastes", head, pastes.iter().map(row))) }
        }
    }
}

fn plots(history: &History) -> Markup {
    let window = WINDOWS.into_iter().find(|window| *window >= history.span()).unwrap_or(HISTORY_SPAN);
    let start = format!("{} ago", humanize::duration(window));
    let plot = |what: &str, value: &dyn Fn(&Sample, Topic) -> Option<f64>| {
        let series = |topic: Topic| Series {
            name: topic.to_string(),
            points: history.plot(window, |sample| value(sample, topic)),
        };
        let topics = &history.status().topics;
        let mut all = Vec::from_iter(topics.iter().map(|topic| series(topic.name)));
        let left_out = all.len().saturating_sub(MAX_SERIES);
        if left_out > 0 {
            // Our own topics come first, and keep the colours of their boxes.
            let peak = |series: &Series| series.points.iter().filter_map(|(_, value)| *value).fold(0.0, f64::max);
            let own = topics.iter().take_while(|topic| !topic.name.is_foreign()).count();
            all[own..].sort_by(|a, b| peak(b).total_cmp(&peak(a)));
            all.truncate(MAX_SERIES);
        }
        html! {
            section.card.panel {
                header {
                    h2 { (what) }
                    @if left_out > 0 { span.quiet { (humanize::count(left_out, "quieter source")) " left out" } }
                }
                (chart::lines(what, &all, &[(0.0, start.as_str()), (1.0, "now")]))
            }
        }
    };
    let longest_lag = |sample: &Sample, topic: Topic| {
        let consumers = sample.status.consumers.iter().filter(|consumer| consumer.topic == topic);
        consumers.filter_map(|consumer| consumer.lag).max().map(|lag| lag as f64)
    };
    html! {
        div.plots {
            (plot("Records arriving each second", &|sample, topic| history.arriving_at(sample, topic)))
            (plot("Records waiting to be stored", &longest_lag))
        }
    }
}

fn rejects(rejects: &[Rejected]) -> Markup {
    let head = html! { th { "Flow" } th.number { "Partition" } th.number { "Offset" } th { "Cause" } };
    let row = |Rejected { flow, partition, offset, cause }: &Rejected| {
        html! { td { (flow) } td.number { (partition) } td.number { (offset) } td { (cause) } }
    };
    html! {
        section.card.panel {
            header { h2 { "Recent rejects" } }
            @if rejects.is_empty() { p.quiet { "None today or yesterday." } }
            @else { (table("Recent rejects", head, rejects.iter().map(row))) }
        }
    }
}
