//! SQL on the lake, for analysts: the tables, an editor, a grid, a chart and a download.

use std::time::{Duration, Instant};

use actix_web::http::header::CONTENT_DISPOSITION;
use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, HttpResponse};
use futures::future::OptionFuture;
use maud::{Markup, html};
use spillway_domain::accounts::{Role, TableAccess};
use spillway_domain::services::sql::{Format, Preview, Query, Table};
use url::form_urlencoded::byte_serialize;

use super::frame::Frame;
use super::parts::chart::{self, MAX_SERIES, Series};
use super::parts::{Fields, Icon, words};
use crate::budget::Class;
use crate::limits::{Action, QueryPermit};
use crate::node::Node;
use crate::problem::Problem;

const ROWS_SHOWN: usize = 500;
const CELL_CHARS_SHOWN: usize = 500;

const DOWNLOADS: [(&str, &str, Format); 3] =
    [("csv", "CSV", Format::Csv), ("json", "JSON", Format::Json), ("parquet", "Parquet", Format::Parquet)];

const EXAMPLES: [(&str, &str); 3] = [
    ("Events by kind", "SELECT kind, count(*) AS events\nFROM events\nGROUP BY kind\nORDER BY events DESC"),
    ("Reads by hour", "SELECT hour, sum(reads) AS reads\nFROM paste_stats\nGROUP BY hour\nORDER BY hour"),
    (
        "Pastes by syntax",
        "SELECT syntax, count(*) AS pastes\nFROM pastes\nGROUP BY syntax\nORDER BY pastes DESC\nLIMIT 10",
    ),
];

/// Runs the `query` in the address, if there is one, so that a query can be passed on as a link.
pub async fn open(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::Analyst, &node, &request).await?;
    page(&frame, &frame.query("query").unwrap_or_default()).await
}

pub async fn submit(node: Data<Node>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::Analyst, &node, &request).await?;
    let sent = Fields::receive(&node, &request, payload).await?;
    let (query, download) = (sent.get("query").replace("\r\n", "\n"), sent.get("download"));
    let Some((extension, _, format)) = DOWNLOADS.into_iter().find(|(extension, ..)| *extension == download) else {
        return page(&frame, &query).await;
    };
    let _permit = admit(&frame).await?;
    let result = node.services.sql.query(query_of_viewer(&frame, &query), format).await?;
    Ok(HttpResponse::Ok()
        .content_type(format.media_type())
        .insert_header((CONTENT_DISPOSITION, format!("attachment; filename=result.{extension}")))
        .body(node.budget.reserve(Class::LogsAndSql, &request, result.len())?.carry(result.into())))
}

fn access(frame: &Frame<'_>) -> TableAccess {
    frame.viewer.as_ref().map_or(TableAccess::Only([].into()), |viewer| viewer.tables.clone())
}

fn query_of_viewer(frame: &Frame<'_>, sql: &str) -> Query {
    Query { sql: sql.to_owned(), as_of: None, tables: access(frame) }
}

async fn admit(frame: &Frame<'_>) -> Result<Option<QueryPermit>, Problem> {
    let analyst = frame.viewer.as_ref().map(|viewer| &viewer.name);
    frame.node.limits.admit(Action::Sql, frame.request, analyst)?;
    Ok(OptionFuture::from(analyst.map(|name| frame.node.queries.admit(name))).await.transpose()?)
}

async fn run(frame: &Frame<'_>, query: &str) -> Result<(Preview, Duration), Problem> {
    let _permit = admit(frame).await?;
    let started = Instant::now();
    Ok((frame.node.services.sql.preview(query_of_viewer(frame, query), ROWS_SHOWN).await?, started.elapsed()))
}

async fn page(frame: &Frame<'_>, query: &str) -> Result<HttpResponse, Problem> {
    let outcome = if query.trim().is_empty() { None } else { Some(run(frame, query).await) };
    let tables = frame.node.services.sql.tables(&access(frame)).await;
    let content = html! {
        h1.unseen { "SQL" }
        div.desk {
            div.work {
                form.card.editor method="post" action=(frame.to("/sql")) {
                    textarea name="query" rows="6" required autofocus spellcheck="false" autocapitalize="off"
                        aria-label="Query" placeholder="SELECT * FROM events LIMIT 10" { "\n" (query) }
                    div.toolbar {
                        @for (name, example) in EXAMPLES { a.button href=(link(frame, example)) { (name) } }
                        span.spacer {}
                        button.primary title="Ctrl+Enter" { (Icon::Play) "Run" }
                    }
                }
                @match &outcome {
                    Some(Ok((preview, took))) => { (plot(preview)) (grid(frame, query, preview, *took)) },
                    Some(Err(problem)) => pre.notice.bad role="alert" { (problem.cause) },
                    None => p.hint { "Queries only read. The lake holds no paste's text or title." },
                }
            }
            aside.card.catalog {
                h2 { "Tables" }
                @match &tables {
                    Ok(tables) => { @for table in tables { (describe(frame, table)) } },
                    Err(error) => p.quiet { (words::sentence(&error.to_string())) },
                }
            }
        }
    };
    match &outcome {
        Some(Err(problem)) => Ok(frame.form_page("SQL", content, Some(problem))),
        _ => frame.large_page(Class::LogsAndSql, "SQL", content),
    }
}

fn link(frame: &Frame<'_>, query: &str) -> String {
    frame.to(format_args!("/sql?query={}", byte_serialize(query.as_bytes()).collect::<String>()))
}

fn describe(frame: &Frame<'_>, table: &Table) -> Markup {
    html! {
        details {
            summary { (table.name) }
            dl { @for column in &table.columns { dt { (column.name) } dd { (column.sql_type) } } }
            a href=(link(frame, &format!("SELECT * FROM \"{}\" LIMIT 100", table.name))) { "Show 100 rows" }
        }
    }
}

fn grid(frame: &Frame<'_>, query: &str, Preview { columns, rows, more }: &Preview, took: Duration) -> Markup {
    html! {
        section.card.result {
            form.toolbar method="post" action=(frame.to("/sql")) {
                input type="hidden" name="query" value=(query);
                span.quiet role="status" {
                    @if *more { "The first " }
                    (words::count(rows.len(), "row")) " in " (words::count(took.as_millis(), "millisecond"))
                }
                span.spacer {}
                @for (extension, name, _) in DOWNLOADS {
                    button name="download" value=(extension) { (Icon::Download) (name) }
                }
            }
            div.grid tabindex="0" role="region" aria-label="Result" {
                table {
                    thead {
                        tr {
                            @for column in columns {
                                th.number[column.is_number] title=(column.sql_type) { (column.name) }
                            }
                        }
                    }
                    tbody {
                        @for row in rows {
                            tr {
                                @for (value, column) in row.iter().zip(columns) {
                                    td.number[column.is_number] { (cell(value.as_deref())) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn cell(value: Option<&str>) -> Markup {
    let Some(text) = value else { return html! { i.quiet { "null" } } };
    match text.char_indices().nth(CELL_CHARS_SHOWN) {
        Some((end, _)) => html! { (text[..end]) i.quiet title="The download has all of it" { "…" } },
        None => html! { (text) },
    }
}

/// The first column against the numbers after it, if the result has that shape.
fn plot(Preview { columns, rows, .. }: &Preview) -> Markup {
    let Some((across, measures)) = columns.split_first() else { return html! {} };
    if rows.len() < 2 || measures.is_empty() || measures.len() > MAX_SERIES || !measures.iter().all(|it| it.is_number) {
        return html! {};
    }
    let labels: Vec<&str> = rows.iter().map(|row| row.first().and_then(Option::as_deref).unwrap_or("null")).collect();
    let values = |column: usize| {
        let number =
            move |row: &Vec<Option<String>>| row.get(column)?.as_ref()?.parse().ok().filter(|it: &f64| it.is_finite());
        rows.iter().map(number)
    };
    let names: Vec<&str> = measures.iter().map(|measure| measure.name.as_str()).collect();
    let what = format!("{} by {}", names.join(", "), across.name);
    let chart = if measures.len() == 1 {
        let bars = labels.iter().zip(values(1)).map(|(label, value)| ((*label).to_owned(), value.unwrap_or(0.0)));
        chart::bars(&what, &bars.collect::<Vec<_>>())
    } else {
        let point = |(row, value): (usize, Option<f64>)| Some((row as f64 / (rows.len() - 1) as f64, value?));
        let series = |(column, name): (usize, &str)| Series {
            name: name.to_owned(),
            points: values(column).enumerate().filter_map(point).collect(),
        };
        chart::lines(&what, &(1..).zip(names).map(series).collect::<Vec<_>>(), &labels)
    };
    html! { section.card.panel { header { h2 { (what) } } (chart) } }
}
