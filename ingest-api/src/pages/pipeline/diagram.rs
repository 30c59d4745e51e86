//! The pipeline's diagram: each topic, and for each of its consumers a queue, the consumer itself and where it stores.

use bytesize::ByteSize;
use maud::{Markup, html};
use spillway_domain::services::pipeline::{ConsumerState, ConsumerStatus, TopicStatus};

use super::retune;
use crate::pages::{Icon, Page, humanize};
use crate::pipeline_status::History;

/// Stands for a figure that is not known: its store is down, or there is only one sample yet.
const UNKNOWN: &str = "–";

pub fn draw(page: &Page, history: &History) -> Markup {
    let status = history.status();
    html! {
        section.card.canvas aria-label="Topics, queues, flows and tables" {
            div.captions aria-hidden="true" { span { "Topic" } span { "Queue" } span { "Flow" } span { "Table" } }
            @for topic in &status.topics {
                @let arriving = history.arriving(topic.name);
                div.lane {
                    (source(topic, arriving))
                    ul.branches {
                        @for consumer in status.consumers.iter().filter(|consumer| consumer.topic == topic.name) {
                            (branch(page, consumer, arriving, history.storing(&consumer.name)))
                        }
                    }
                }
            }
        }
    }
}

fn source(topic: &TopicStatus, arriving: Option<f64>) -> Markup {
    html! {
        div class={ "node topic " (if topic.name.is_foreign() { "foreign" } else { topic.name.name() }) } {
            h3 { (topic.name.to_string()) (rate(arriving)) }
            p {
                (topic.partitions.map_or("It cannot be read".into(), |partitions| humanize::count(partitions, "partition")))
            }
        }
    }
}

fn branch(page: &Page, consumer: &ConsumerStatus, arriving: Option<f64>, storing: Option<f64>) -> Markup {
    let is_working = consumer.state == ConsumerState::Running && consumer.workers > 0;
    let is_busy = is_working && [arriving, storing].into_iter().flatten().any(|rate| rate > 0.0);
    html! {
        li id={ "consumer-" (consumer.name) } class={ "branch " (consumer.state.name()) } {
            span.pipe.flowing[is_busy && !consumer.is_held_back] {}
            (queue(consumer))
            span.pipe.flowing[is_busy] {}
            (stage(page, consumer))
            span.pipe.flowing[is_busy] {}
            (sink(consumer, storing))
            @if let Some(tuning) = &consumer.tuning {
                (retune::popover(page, &consumer.name, tuning))
                (retune::confirmation(page, &consumer.name, tuning))
            }
            @if let Some(cause) = &consumer.cause { p.notice.bad { (humanize::sentence(cause)) } }
        }
    }
}

fn queue(consumer: &ConsumerStatus) -> Markup {
    let percent = (consumer.queue_fill * 100.0).round();
    let held =
        format!("{}, {}", humanize::count(consumer.queue_records, "record"), ByteSize(consumer.queue_bytes as u64));
    html! {
        div.node.queue.full[consumer.is_held_back] title={ "In the queue: " (held) } {
            h3 {
                span { (consumer.lag.map_or(UNKNOWN.into(), humanize::number)) small { " waiting" } }
                @if let Some(seconds) = consumer.lag_seconds.filter(|seconds| *seconds >= 1.0) {
                    small { (humanize::approx(seconds.round())) " s behind" }
                }
            }
            progress max="100" value=(percent) aria-label="Queue fill" {}
            p {
                span { @if consumer.is_held_back { "Full: holding back" } @else { (percent) "% full" } }
                span { (humanize::count(consumer.pauses, "pause")) }
            }
        }
    }
}

fn stage(page: &Page, consumer: &ConsumerStatus) -> Markup {
    let (name, state) = (&consumer.name, consumer.state);
    let (command, label, icon) = match state {
        ConsumerState::Paused | ConsumerState::Failed => ("resume", "Resume", Icon::PLAY),
        _ => ("pause", "Pause", Icon::PAUSE),
    };
    let is_bad = matches!(state, ConsumerState::Failed | ConsumerState::Stalled);
    html! {
        div.node.stage {
            h3 { (name) span.badge.good[state == ConsumerState::Running].warn[state != ConsumerState::Running && !is_bad].bad[is_bad] { (state.name()) } }
            form method="post" action=(page.url(format_args!("/pipeline/{name}/{command}"))) data-in-place {
                p { (humanize::count(consumer.workers, "worker")) }
                @if consumer.tuning.is_some() {
                    button aria-label={ (label) " " (name) } { (icon) (label) }
                    button type="button" popovertarget={ "retune-" (name) } aria-label={ "Retune " (name) } {
                        (Icon::SLIDERS) "Retune"
                    }
                }
            }
        }
    }
}

fn sink(consumer: &ConsumerStatus, storing: Option<f64>) -> Markup {
    let (icon, name) = if consumer.tuning.is_some() { (Icon::TABLE, &*consumer.name) } else { (Icon::FILE, "objects") };
    html! {
        div.node.sink {
            h3 { span { (icon) (name) } (rate(storing)) }
            p.bad[consumer.rejects > Some(0) || consumer.is_flooded] {
                @if consumer.is_flooded { "Stopped by a flood of rejects" }
                @else { (consumer.rejects.map_or(UNKNOWN.into(), |rejects| humanize::count(rejects, "reject"))) }
            }
        }
    }
}

fn rate(each_second: Option<f64>) -> Markup {
    let figure = each_second.map_or(UNKNOWN.into(), |rate| humanize::approx((rate * 10.0).round() / 10.0));
    html! { span.rate { (figure) small { "/s" } } }
}
