//! The two passes over a file, which give its contents as Arrow batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use jiff::tz::TimeZone;

use super::cells::Cell;
use super::chunks::{Layout, Values, column_name};
use super::inference::Inference;
use super::options::{FileFormat, Options};
use super::refusal::{excerpt, refuse, unreadable};
use super::source::Source;
use super::text_reader::TextReader;
use super::{delimited, json, parquet};
use crate::LakeResult;
use crate::sql::sql_type;

pub(super) type Batches<'a> = Box<dyn Iterator<Item = LakeResult<RecordBatch>> + Send + 'a>;

/// Infers the schema in a first pass. Returns it with the batches, which a second pass yields, and the notes.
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
            FileFormat::Json => json::open(TextReader::new(source, options)?),
            FileFormat::Parquet => parquet::open(source, &mut layout)?,
        };
        LakeResult::Ok((reader, layout))
    };
    let unit = if source.format == FileFormat::Parquet { "row" } else { "line" };
    let place = move |cell: &Cell, line: u64| format!("{} at {unit} {line}", excerpt(&cell.text));

    let ((mut read, mut layout), mut inferences, mut has_ended) = (open()?, Vec::new(), false);
    while !has_ended {
        let (lines, values) = read(&mut layout)?;
        inferences.extend(layout.columns[inferences.len()..].iter().map(|column| Inference::new(column, options)));
        for ((inference, column), values) in inferences.iter_mut().zip(&layout.columns).zip(values) {
            let Values::Cells(cells) = values else { continue };
            let filled = cells.iter().zip(&lines).filter_map(|(cell, &line)| Some((cell.as_ref()?, line)));
            filled.for_each(|(cell, line)| inference.observe(cell, column, options, || place(cell, line)));
        }
        progress(source.share_read() / 2.0);
        has_ended = lines.is_empty();
    }
    let mut notes = layout.notes.clone();
    let conversions = (0..inferences.len()).map(|index| Inference::settle(&inferences, index, &layout, &mut notes));
    let conversions = conversions.collect::<LakeResult<Vec<_>>>()?;
    let fields = layout.columns.iter().zip(&conversions).map(|(it, (to, _))| Field::new(&it.name, to.clone(), true));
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
        for ((column, (to, notation)), values) in layout.columns.iter().zip(&conversions).zip(values) {
            let scalar = |(cell, &line): (Option<Cell>, &u64)| {
                let Some(cell) = cell.filter(|cell| !cell.means_null()) else { return Ok(ScalarValue::try_from(to)?) };
                let skipped =
                    || unreadable(format!("{} came twice or never as the clocks changed", place(&cell, line)));
                cell.read(*notation).and_then(|value| value.convert(to, column.typed_by, &zone)).ok_or_else(skipped)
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

/// Checks the inferred columns against the flags, and the table that the rows are to join.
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
