//! SQL on the lake, for analysts: the tables, an editor, a grid, a chart and a download.

use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header::CONTENT_DISPOSITION;
use actix_web::web::Data;
use maud::{Markup, html};
use spillway_domain::accounts::Role;
use spillway_domain::services::sql::{Format, Preview, Table};
use url::form_urlencoded::byte_serialize;

use super::components::chart::{MAX_SERIES, Series};
use super::{Icon, Page, chart, humanize, table};
use crate::backpressure::{Class, MemoryBudget};
use crate::body::{BodyLimit, Form, RequestBody};
use crate::http::HttpResult;
use crate::sql::SqlRunner;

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
pub async fn open(runner: Data<SqlRunner>, page: Page) -> HttpResult {
    render(&runner, &page, &page.query("query").unwrap_or_default()).await
}

pub async fn submit(runner: Data<SqlRunner>, budget: Data<MemoryBudget>, page: Page, body: RequestBody) -> HttpResult {
    page.require(Role::Analyst)?;
    let form = Form::receive(body, BodyLimit::FORM).await?;
    let (query, download) = (form.text("query").replace("\r\n", "\n"), form.text("download"));
    let Some((extension, _, format)) = DOWNLOADS.into_iter().find(|(extension, ..)| *extension == download) else {
        return render(&runner, &page, &query).await;
    };
    let result = runner.query(runner.admit(&page.request).await?, query, None, format).await?;
    Ok(HttpResponse::Ok()
        .content_type(format.media_type())
        .insert_header((CONTENT_DISPOSITION, format!("attachment; filename=result.{extension}")))
        .body(budget.hold_reply(Class::LogsAndSql, &page.request, result.into())?))
}

async fn render(runner: &SqlRunner, page: &Page, query: &str) -> HttpResult {
    let analyst = page.require(Role::Analyst)?;
    let preview = async { runner.preview(runner.admit(&page.request).await?, query.to_owned(), ROWS_SHOWN).await };
    let outcome = if query.trim().is_empty() { None } else { Some(preview.await) };
    let tables = runner.lake.tables(&analyst.tables).await;
    let content = html! {
        h1.unseen { "SQL" }
        div.desk {
            div.work {
                form.card.editor method="post" action=(page.url("/sql")) {
                    textarea name="query" rows="6" required autofocus spellcheck="false" autocapitalize="off"
                        aria-label="Query" placeholder="SELECT * FROM events LIMIT 10" { "\n" (query) }
                    div.toolbar {
                        @for (name, example) in EXAMPLES { a.button href=(link(page, example)) { (name) } }
                        span.spacer {}
                        button.primary title="Ctrl+Enter" { (Icon::PLAY) "Run" }
                    }
                }
                @match &outcome {
                    Some(Ok((preview, took))) => { (plot(preview)) (grid(page, query, preview, *took)) },
                    Some(Err(problem)) => pre.notice.bad role="alert" { (problem.cause) },
                    None => p.hint { "Queries only read. The lake holds no paste's text or title." },
                }
            }
            aside.card.catalog {
                h2 { "Tables" }
                @match &tables {
                    Ok(tables) => { @for table in tables { (describe(page, table)) } },
                    Err(error) => p.quiet { (humanize::sentence(&error.to_string())) },
                }
            }
        }
    };
    match &outcome {
        Some(Err(problem)) => Ok(page.render_form("SQL", content, Some(problem))),
        _ => page.render_large(Class::LogsAndSql, "SQL", content),
    }
}

fn link(page: &Page, query: &str) -> String {
    page.url(format_args!("/sql?query={}", byte_serialize(query.as_bytes()).collect::<String>()))
}

fn describe(page: &Page, table: &Table) -> Markup {
    html! {
        details {
            summary { (table.name) }
            dl { @for column in &table.columns { dt { (column.name) } dd { (column.sql_type) } } }
            a href=(link(page, &format!("SELECT * FROM \"{}\" LIMIT 100", table.name))) { "Show 100 rows" }
        }
    }
}

fn grid(page: &Page, query: &str, Preview { columns, rows, more }: &Preview, took: Duration) -> Markup {
    let head =
        html! { @for column in columns { th.number[column.is_number] title=(column.sql_type) { (column.name) } } };
    let row = |values: &Vec<Option<String>>| {
        let cells = values.iter().zip(columns);
        html! { @for (value, column) in cells { td.number[column.is_number] { (cell(value.as_deref())) } } }
    };
    html! {
        section.card.result {
            form.toolbar method="post" action=(page.url("/sql")) {
                input type="hidden" name="query" value=(query);
                span.quiet role="status" {
                    @if *more { "The first " }
                    (humanize::count(rows.len(), "row")) " in " (humanize::count(took.as_millis(), "millisecond"))
                }
                span.spacer {}
                @for (extension, name, _) in DOWNLOADS {
                    button name="download" value=(extension) { (Icon::DOWNLOAD) (name) }
                }
            }
            (table("Result", head, rows.iter().map(row)))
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

/// Plots the numeric columns against the first column, if the result has that shape.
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
