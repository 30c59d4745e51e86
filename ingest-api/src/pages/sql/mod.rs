//! SQL on the lake, for analysts: the tables, an editor, a grid, a chart and a download.

mod address;
mod plot;

use std::time::{Duration, Instant};

use actix_web::http::Method;
use actix_web::http::header::CONTENT_DISPOSITION;
use actix_web::web::Data;
use actix_web::{HttpResponse, body};
use maud::{Markup, html};
use spillway_domain::accounts::Role;
use spillway_domain::services::sql::{Format, Pin, Preview, Query, QueryService, Table};
use spillway_domain::to_json;

use self::address::Request;
use super::{Icon, Page, humanize, table};
use crate::backpressure::{Class, MemoryBudget};
use crate::body::{BodyLimit, Form, RequestBody};
use crate::http::{HttpResult, Problem};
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

/// Does what the address asks for.
pub async fn open(runner: Data<SqlRunner>, budget: Data<MemoryBudget>, page: Page) -> HttpResult {
    page.require(Role::Analyst)?;
    let request = Request::of_address(&page)?;
    if page.request.method() == Method::HEAD {
        // HEAD runs no query, so the length of the reply is not known.
        return Ok(page.render("SQL", html! {}).set_body(body::None::new()).map_into_boxed_body());
    }
    answer(&runner, &budget, &page, request).await
}

/// Leads to the form's address, so that Back, a bookmark and a new login all come to the same query.
pub async fn submit(runner: Data<SqlRunner>, budget: Data<MemoryBudget>, page: Page, body: RequestBody) -> HttpResult {
    let mut request = Request::of_form(&Form::receive(body, BodyLimit::FORM).await?);
    if page.viewer.is_some() {
        page.require(Role::Analyst)?;
    } else {
        // The login page could not lead on to a download.
        request.download = None;
    }
    match request.route() {
        Some(route) => Ok(page.redirect(route).finish()),
        None => answer(&runner, &budget, &page, request).await,
    }
}

async fn answer(runner: &SqlRunner, budget: &MemoryBudget, page: &Page, request: Request) -> HttpResult {
    let refusal = match &request.download {
        Some((extension, pin)) => match download(runner, budget, page, &request.query, extension, pin).await {
            Ok(file) => return Ok(file),
            Err(refusal) => Some(refusal),
        },
        None => None,
    };
    render(runner, page, &request.query, refusal).await
}

async fn download(
    runner: &SqlRunner,
    budget: &MemoryBudget,
    page: &Page,
    sql: &str,
    extension: &str,
    pin: &str,
) -> HttpResult {
    let format = DOWNLOADS.into_iter().find(|(known, ..)| *known == extension).map(|(.., format)| format);
    let pin = if pin.is_empty() { Some(Pin::default()) } else { serde_json::from_str(pin).ok() };
    let (format, pin) =
        format.zip(pin).ok_or(Problem::invalid("this download's address is broken: run the query again"))?;
    let query = Query { sql: sql.into(), pin: Some(pin), ..Query::default() };
    let result = runner.run(runner.admit(&page.request).await?, query, |lake, query| lake.query(query, format)).await?;
    Ok(HttpResponse::Ok()
        .content_type(format.media_type())
        .insert_header((CONTENT_DISPOSITION, format!("attachment; filename=result.{extension}")))
        .body(budget.hold_reply(Class::LogsAndSql, &page.request, result.into())?))
}

/// The first rows of the result, and how long the query ran.
async fn preview(runner: &SqlRunner, page: &Page, sql: &str) -> HttpResult<(Preview, Duration)> {
    let timed = async |lake: &dyn QueryService, query| {
        let started = Instant::now();
        lake.preview(query, ROWS_SHOWN).await.map(|preview| (preview, started.elapsed()))
    };
    let query = Query { sql: sql.into(), pin: Some(Pin::default()), ..Query::default() };
    runner.run(runner.admit(&page.request).await?, query, timed).await
}

/// `refused_download` is shown above the query's rows.
async fn render(runner: &SqlRunner, page: &Page, query: &str, refused_download: Option<Problem>) -> HttpResult {
    let outcome = if query.trim().is_empty() { None } else { Some(preview(runner, page, query).await) };
    let tables = async { Ok::<_, Problem>(runner.lake.tables(&page.require(Role::Analyst)?.tables).await?) }.await;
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
                @if Request::to_run(query).route().is_none() {
                    p.hint { "This query is too long for an address, so it cannot be bookmarked. Save it as a view." }
                }
                @match &outcome {
                    Some(Ok((preview, took))) => {
                        @if let Some(refusal) = &refused_download {
                            p.notice.bad role="alert" { "No file was made: " (refusal.cause) }
                        }
                        (plot::draw(preview))
                        (grid(page, query, preview, *took))
                    },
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
    match outcome.and_then(Result::err).or(refused_download) {
        Some(problem) => Ok(page.render_form("SQL", content, Some(&problem))),
        None => page.render_large(Class::LogsAndSql, "SQL", content),
    }
}

fn link(page: &Page, query: &str) -> String {
    page.url(Request::to_run(query).route().unwrap_or_default())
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

fn grid(page: &Page, query: &str, Preview { columns, rows, more, pin }: &Preview, took: Duration) -> Markup {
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
                input type="hidden" name="pin" value=(to_json(pin));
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
