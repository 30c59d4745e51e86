//! A file's contents as Arrow batches, in types that the lake stores.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, RecordBatch, RecordBatchReader, StringArray,
    TimestampMicrosecondArray,
};
use arrow::datatypes::{Field, Schema, SchemaRef};
use jiff::civil::{Time, date};
use jiff::tz::TimeZone;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::reading::{Value, means_null};
use super::rows::{self, Row, Rows, column_name, column_names};
use super::source::Source;
use super::survey::{self, Plan, Survey};
use super::{ColumnType, FileFormat, Options, refuse, shown, unreadable};
use crate::columns::{fit, storable_schema};
use crate::{LakeError, LakeResult};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 8 * 1024 * 1024;

pub(super) type Batches<'a> = Box<dyn Iterator<Item = LakeResult<RecordBatch>> + Send + 'a>;
type Progress<'a> = &'a (dyn Fn(f64) + Sync);

pub(super) struct Contents<'a> {
    pub schema: SchemaRef,
    pub batches: Batches<'a>,
    pub notes: Vec<String>,
}

/// `stored` is the columns of a table that the rows are to join.
pub(super) fn read<'a>(
    source: &'a Source,
    options: &'a Options,
    stored: Option<SchemaRef>,
    progress: Progress<'a>,
) -> LakeResult<Contents<'a>> {
    let mut contents = match source.format {
        FileFormat::Parquet => of_parquet(source, options, progress)?,
        _ => of_text(source, options, stored.as_deref(), progress)?,
    };
    for field in stored.iter().flat_map(|stored| stored.fields()) {
        if contents.schema.column_with_name(field.name()).is_none() {
            contents.notes.push(format!("the file has no `{}`, so that is null in its rows", field.name()));
        }
    }
    Ok(contents)
}

fn of_parquet<'a>(source: &Source, options: &Options, progress: Progress<'a>) -> LakeResult<Contents<'a>> {
    if !options.types.is_empty() {
        return refuse("a Parquet file has types of its own, so `--type` does not apply".into());
    }
    let file = ParquetRecordBatchReaderBuilder::try_new(source.reader()?).map_err(unreadable)?;
    let all_rows = file.metadata().file_metadata().num_rows().max(1) as f64;
    let reader = file.with_batch_size(BATCH_ROWS).build().map_err(unreadable)?;
    let written = storable_schema(&reader.schema())?;
    let names = match &options.columns[..] {
        [] => column_names(written.fields().iter().map(|field| field.name().as_str()))?,
        given if given.len() == written.fields().len() => column_names(given.iter().map(String::as_str))?,
        _ => return refuse(format!("`--columns` must name all of its {} columns", written.fields().len())),
    };
    let fields = written.fields().iter().zip(names).map(|(field, name)| field.as_ref().clone().with_name(name));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let renamed = schema.clone();
    let batches = reader.enumerate().map(move |(index, batch)| {
        progress((index * BATCH_ROWS) as f64 / all_rows);
        let batch = batch.and_then(|batch| fit(&batch, &written)).map_err(unreadable)?;
        Ok(RecordBatch::try_new(renamed.clone(), batch.columns().to_vec())?)
    });
    Ok(Contents { schema, batches: Box::new(batches), notes: Vec::new() })
}

fn of_text<'a>(
    source: &'a Source,
    options: &'a Options,
    stored: Option<&Schema>,
    progress: Progress<'a>,
) -> LakeResult<Contents<'a>> {
    let mut rows = rows::open(source, options)?;
    let surveys = survey_all(rows.as_mut(), options, stored, || progress(source.share_read() / 2.0))?;
    let mut notes = rows.notes();
    let plans = survey::settle(&surveys, rows.has_decimal_points(), options, &mut notes)?;
    let fields = plans.iter().map(|plan| Field::new(&plan.name, plan.column_type.data_type(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

    let (mut rows, columns) = (rows::open(source, options)?, schema.clone());
    let zone = options.time_zone.clone().unwrap_or(TimeZone::UTC);
    let mut next_batch = move || {
        let rows = some_rows(rows.as_mut())?;
        progress(0.5 + source.share_read() / 2.0);
        let arrays = plans.iter().enumerate().map(|(index, plan)| array(&rows, index, plan, &zone));
        let batch = RecordBatch::try_new(columns.clone(), arrays.collect::<LakeResult<_>>()?)?;
        Ok::<_, LakeError>((!rows.is_empty()).then_some(batch))
    };
    Ok(Contents { schema, batches: Box::new(std::iter::from_fn(move || next_batch().transpose())), notes })
}

fn survey_all(
    rows: &mut dyn Rows,
    options: &Options,
    stored: Option<&Schema>,
    report: impl Fn(),
) -> LakeResult<Vec<Survey>> {
    let wanted = |name: &str| {
        let given = options.types.iter().rev().find(|(column, _)| column_name(column) == name);
        let stored = || Some(ColumnType::nearest(stored?.field_with_name(name).ok()?.data_type()));
        given.map(|&(_, column_type)| column_type).or_else(stored)
    };
    let mut surveys = Vec::new();
    loop {
        let some = some_rows(rows)?;
        let new_names = &rows.names()[surveys.len()..];
        surveys.extend(new_names.iter().map(|name| Survey::new(name, wanted(name), options)));
        if some.is_empty() {
            break;
        }
        for row in &some {
            for (survey, cell) in surveys.iter_mut().zip(&row.cells) {
                cell.iter().for_each(|cell| survey.see(row.line, cell));
            }
        }
        report();
    }
    match options.types.iter().find(|(column, _)| !rows.names().contains(&column_name(column))) {
        _ if surveys.is_empty() => refuse("it is empty".into()),
        Some((column, _)) => refuse(format!("`--type` names `{column}`, but it has {}", rows.names().join(", "))),
        None => Ok(surveys),
    }
}

/// None at the end of the file.
fn some_rows(rows: &mut dyn Rows) -> LakeResult<Vec<Row>> {
    let (mut some, mut bytes) = (Vec::new(), 0);
    while some.len() < BATCH_ROWS && bytes < BATCH_BYTES {
        let Some(row) = rows.read()? else { break };
        bytes += row.cells.iter().flatten().map(|cell| cell.text.len()).sum::<usize>();
        some.push(row);
    }
    Ok(some)
}

fn array(rows: &[Row], index: usize, plan: &Plan, zone: &TimeZone) -> LakeResult<ArrayRef> {
    let cells = rows.iter().map(|row| (row.line, row.cells.get(index).and_then(|cell| Some(&*cell.as_ref()?.text))));
    let number = |value| if let Value::Number(number) = value { Some(number) } else { None };
    let moment = |value| if let Value::Moment(moment) = value { Some(moment) } else { None };
    let days = |value| {
        let day = moment(value).filter(|moment| moment.time.is_none_or(|time| time == Time::midnight()))?.date;
        Some((day.duration_since(date(1970, 1, 1)).as_hours() / 24) as i32)
    };
    let micros = |value| Some(moment(value)?.timestamp(zone)?.as_microsecond());
    Ok(match plan.column_type {
        ColumnType::Text => Arc::new(cells.map(|(_, text)| text).collect::<StringArray>()),
        ColumnType::Boolean => Arc::new(BooleanArray::from(convert(cells, plan, |v| Some(v == Value::Boolean(true)))?)),
        ColumnType::Bigint => Arc::new(Int64Array::from(convert(cells, plan, |value| number(value)?.whole())?)),
        ColumnType::Double => Arc::new(Float64Array::from(convert(cells, plan, |value| number(value)?.real())?)),
        ColumnType::Date => Arc::new(Date32Array::from(convert(cells, plan, days)?)),
        ColumnType::Timestamp => {
            Arc::new(TimestampMicrosecondArray::from(convert(cells, plan, micros)?).with_timezone("UTC"))
        }
    })
}

fn convert<'a, T>(
    cells: impl Iterator<Item = (u64, Option<&'a str>)>,
    plan: &Plan,
    exactly: impl Fn(Value) -> Option<T>,
) -> LakeResult<Vec<Option<T>>> {
    let convert = |(line, text): (u64, Option<&str>)| {
        let Some(text) = text.map(str::trim).filter(|text| !means_null(text)) else { return Ok(None) };
        let (name, values) = (&plan.name, plan.column_type.plural());
        match plan.reading.and_then(|reading| reading.read(text)).and_then(&exactly) {
            None if plan.column_type == ColumnType::Timestamp => refuse(format!(
                "in `{name}`, {} at line {line} came twice or never as the clocks changed: give it an offset",
                shown(text)
            )),
            None => refuse(format!("`{name}` holds {values}, so it cannot keep {} at line {line} as is", shown(text))),
            value => Ok(value),
        }
    };
    cells.map(convert).collect()
}
