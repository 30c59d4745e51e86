//! `import`.

use std::path::PathBuf;

use anyhow::Context;
use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use spillway_analytics::TableName;
use spillway_analytics::import::{
    ColumnType, DateOrder, DecimalMark, FileFormat, Mode, Options, Totals, column_types, import_file,
};
use spillway_domain::views::Views;
use spillway_stream_workers::Pipeline;

use super::output::print_columns;
use crate::commands::progress;

const STEPS: u64 = 1000;

#[derive(clap::Args)]
pub struct Import {
    /// CSV, TSV, JSON or Parquet, gzipped or not; `-` is standard input
    file: PathBuf,
    /// The table to make
    #[arg(long, value_name = "NAME")]
    table: TableName,
    /// Put the file in place of the table's rows and columns
    #[arg(long)]
    replace: bool,
    /// Add the file's rows to the table
    #[arg(long, conflicts_with = "replace")]
    append: bool,
    #[command(flatten)]
    hints: Hints,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Where the file leaves doubt")]
struct Hints {
    /// Its format, whatever it is called
    #[arg(long)]
    format: Option<FileFormat>,
    /// Such as windows-1252 or shift_jis [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// One character, or `tab`
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Quotes are plain text
    #[arg(long)]
    no_quotes: bool,
    /// The line that names the columns; what is above it is left out
    #[arg(long, value_name = "LINE")]
    header_line: Option<u64>,
    /// The first row is data
    #[arg(long, conflicts_with = "header_line")]
    no_header: bool,
    /// Names for all of the columns, in place of the file's
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    columns: Vec<String>,
    /// Lines to leave out
    #[arg(long, value_name = "LINE,…", value_delimiter = ',')]
    skip_lines: Vec<u64>,
    /// A row that ends early is null in the rest of its columns
    #[arg(long)]
    fill_short_rows: bool,
    /// What to do with a last row that starts with a word such as `Total`
    #[arg(long)]
    totals: Option<Totals>,
    /// text, boolean, bigint, double, decimal, date or timestamp; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_delimiter = ',', value_parser = column_type)]
    types: Vec<(String, ColumnType)>,
    /// The decimal mark
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// How to read 01/02/2024
    #[arg(long, value_name = "ORDER")]
    dates: Option<DateOrder>,
    /// For times without an offset, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
}

impl Import {
    pub async fn run(self, Pipeline { stores, lake, .. }: &Pipeline) -> anyhow::Result<()> {
        let Self { file, table, replace, append, hints } = self;
        Views::load(&*stores.index).await?.check_free(table.as_str())?;
        let mode = if replace { Mode::Replace } else { Mode::Create };
        let options = hints.into_options(if append { Mode::Append } else { mode });
        let bar = progress::bar("Importing", STEPS);
        let advance = |share: f64| bar.set_position((share * STEPS as f64) as u64);
        let imported = import_file(lake, &file, &table, &options, &advance).await;
        bar.finish_and_clear();
        let imported = imported.with_context(|| format!("cannot import {}", file.display()))?;

        imported.notes.iter().for_each(|note| eprintln!("note: {note}"));
        println!("Imported {} {} into {table}", imported.rows, if imported.rows == 1 { "row" } else { "rows" });
        let columns = imported.columns.into_iter().map(|column| [column.name, column.sql_type]);
        Ok(print_columns(["COLUMN", "TYPE"], columns.collect())?)
    }
}

impl Hints {
    fn into_options(self, mode: Mode) -> Options {
        Options {
            mode,
            format: self.format,
            encoding: self.encoding,
            delimiter: self.delimiter,
            no_quotes: self.no_quotes,
            header_line: self.header_line,
            no_header: self.no_header,
            columns: self.columns,
            skip_lines: self.skip_lines,
            fill_short_rows: self.fill_short_rows,
            totals: self.totals,
            types: self.types,
            decimal: self.decimal,
            dates: self.dates,
            time_zone: self.time_zone,
        }
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("use a name such as windows-1252, shift_jis or utf-16le")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("use one ASCII character other than a quote, or `tab`"),
    }
}

fn column_type(text: &str) -> Result<(String, ColumnType), &'static str> {
    let named = |name: &str| column_types().into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    let pair = text.rsplit_once('=').and_then(|(column, name)| Some((column.to_owned(), named(name)?.1)));
    pair.ok_or("use COLUMN=TYPE, where the type is text, boolean, bigint, double, decimal, date or timestamp")
}
