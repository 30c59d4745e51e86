//! The two passes over a file, which give its contents as Arrow batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use jiff::tz::TimeZone;

use super::reader::{Layout, Values, column_name};
use super::source::Source;
use super::survey::Survey;
use super::text::Text;
use super::values::Cell;
use super::{FileFormat, Options, delimited, json, parquet, refuse, shown, unreadable};
use crate::LakeResult;
use crate::sql::sql_type;

pub(super) type Batches<'a> = Box<dyn Iterator<Item = LakeResult<RecordBatch>> + Send + 'a>;

/// The schema, the batches, and the notes.
pub(super) fn read<'a>(
    source: &'a Source,
    options: &'a Options,
    stored: Option<&'a Schema>,
    progress: &'a (dyn Fn(f64) + Sync),
) -> LakeResult<(SchemaRef, Batches<'a>, Vec<String>)> {
    let open = || {
        let mut layout = Layout { options, stored, columns: Vec::new(), has_decimal_points: true, notes: Vec::new() };
        let reader = match source.format {
            FileFormat::Csv | FileFormat::Tsv => delimited::open(source, &mut layout)?,
            FileFormat::Json => json::open(Text::new(source, options)?),
            FileFormat::Parquet => parquet::open(source, &mut layout)?,
        };
        LakeResult::Ok((reader, layout))
    };
    let unit = if source.format == FileFormat::Parquet { "row" } else { "line" };
    let place = move |cell: &Cell, line: u64| format!("{} at {unit} {line}", shown(&cell.text));

    let ((mut read, mut layout), mut surveys, mut has_ended) = (open()?, Vec::new(), false);
    while !has_ended {
        let (lines, values) = read(&mut layout)?;
        surveys.extend(layout.columns[surveys.len()..].iter().map(|column| Survey::new(column, options)));
        for ((survey, column), values) in surveys.iter_mut().zip(&layout.columns).zip(values) {
            let Values::Cells(cells) = values else { continue };
            let filled = cells.iter().zip(&lines).filter_map(|(cell, &line)| Some((cell.as_ref()?, line)));
            filled.for_each(|(cell, line)| survey.see(cell, column, options, || place(cell, line)));
        }
        progress(source.share_read() / 2.0);
        has_ended = lines.is_empty();
    }
    let mut notes = layout.notes.clone();
    let plans = (0..surveys.len()).map(|index| Survey::settle(&surveys, index, &layout, &mut notes));
    let plans = plans.collect::<LakeResult<Vec<_>>>()?;
    let fields = layout.columns.iter().zip(&plans).map(|(column, plan)| Field::new(&column.name, plan.0.clone(), true));
    let schema = Schema::new(fields.collect::<Vec<_>>());
    check_columns(&schema, &layout, &mut notes)?;

    let (mut read, zone) = (open()?.0, options.time_zone.clone().unwrap_or(TimeZone::UTC));
    let mut next_batch = move || {
        let (lines, values) = read(&mut layout)?;
        if lines.is_empty() {
            return Ok(None);
        }
        progress(0.5 + source.share_read() / 2.0);
        let mut arrays: Vec<(_, ArrayRef)> = Vec::new();
        for ((column, (to, notation)), values) in layout.columns.iter().zip(&plans).zip(values) {
            let scalar = |(cell, &line): (Option<Cell>, &u64)| {
                let Some(cell) = cell.filter(|cell| !cell.means_null()) else { return Ok(ScalarValue::try_from(to)?) };
                let skipped =
                    || unreadable(format!("{} came twice or never as the clocks changed", place(&cell, line)));
                cell.read(*notation).and_then(|value| value.convert(to, column.basis, &zone)).ok_or_else(skipped)
            };
            let array = match values {
                Values::Kept(array) => array,
                Values::Cells(cells) if *to == DataType::Utf8 => {
                    Arc::new(cells.into_iter().map(|cell| Some(cell?.text)).collect::<StringArray>())
                }
                Values::Cells(cells) => ScalarValue::iter_to_array(
                    cells.into_iter().zip(&lines).map(scalar).collect::<LakeResult<Vec<_>>>()?,
                )?,
            };
            arrays.push((column.name.clone(), array));
        }
        Ok(Some(RecordBatch::try_from_iter(arrays)?))
    };
    Ok((Arc::new(schema), Box::new(std::iter::from_fn(move || next_batch().transpose())), notes))
}

/// Against the flags, and the table that the rows are to join.
fn check_columns(found: &Schema, Layout { options, stored, .. }: &Layout, notes: &mut Vec<String>) -> LakeResult<()> {
    let (names, stored): (Vec<&str>, _) =
        (found.fields().iter().map(|it| &**it.name()).collect(), stored.unwrap_or(found));
    let lacking = stored.fields().iter().map(|field| field.name().as_str()).filter(|name| !names.contains(name));
    notes.extend(lacking.map(|name| format!("the file has no `{name}`, so that is null in its rows")));
    let fits = |it: &&FieldRef| stored.field_with_name(it.name()).is_ok_and(|own| own.data_type() == it.data_type());
    if names.is_empty() {
        refuse("it is empty".into())
    } else if ![0, names.len()].contains(&options.columns.len()) {
        refuse(format!("`--columns` must name all of its {} columns", names.len()))
    } else if let Some((column, _)) = options.types.iter().find(|(column, _)| !names.contains(&&*column_name(column))) {
        refuse(format!("`--type` names `{column}`, but it has {}", names.join(", ")))
    } else if let Some(extra) = found.fields().iter().find(|field| !fits(field)) {
        let (name, data_type) = (extra.name(), sql_type(extra.data_type()));
        refuse(format!("the table has no column `{name}` of {data_type}: see `--columns`, `--type` and `--replace`"))
    } else {
        Ok(())
    }
}
