//! A batch whose cells are read and changed as text, whatever their columns' types.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use arrow::error::ArrowError;

use crate::delta::DATE;

const DAY_MICROS: i64 = 24 * 60 * 60 * 1_000_000;
/// The columns that hold when a record arrived, by Spillway's own clocks.
const ARRIVAL_TIMES: [&str; 2] = ["received_at", "created_at"];
/// This time is set by the producer, so it cannot prove that a row is new, only that an event predates its arrival.
const OCCURRED_AT: &str = "occurred_at";
pub(super) const TIME_COLUMNS: [&str; 4] = [ARRIVAL_TIMES[0], ARRIVAL_TIMES[1], OCCURRED_AT, DATE];

/// New values, by row.
pub(super) type CellChanges = BTreeMap<usize, Option<String>>;

pub(super) struct EditableRows {
    batch: RecordBatch,
    /// The batch from which each row's timestamps are read.
    times: RecordBatch,
    is_changed: bool,
}

impl EditableRows {
    pub fn new(batch: &RecordBatch) -> Self {
        Self { batch: batch.clone(), times: batch.clone(), is_changed: false }
    }

    pub fn dated_by(self, times: RecordBatch) -> Self {
        Self { times, ..self }
    }

    pub fn column_names(&self) -> Vec<String> {
        self.batch.schema_ref().fields().iter().map(|field| field.name().clone()).collect()
    }

    pub fn column(&self, name: &str) -> Option<&ArrayRef> {
        self.batch.column_by_name(name)
    }

    /// `None` if there is no such column of text or numbers. A whole number has no decimal places, whatever its type.
    pub fn texts(&self, name: &str) -> Option<StringArray> {
        let column = self.column(name).filter(|it| it.data_type().is_string() || it.data_type().is_numeric())?;
        let texts = cast(column, &DataType::Utf8).ok()?.as_string::<i32>().clone();
        if column.data_type().is_string() || column.data_type().is_integer() {
            return Some(texts);
        }
        Some(texts.iter().map(|text| text.map(without_zero_places)).collect())
    }

    /// The earliest time that a row may date from.
    pub fn earliest_micros(&self, row: usize) -> i64 {
        let time = |name| {
            self.times
                .column_by_name(name)?
                .as_primitive_opt::<TimestampMicrosecondType>()?
                .slice(row, 1)
                .iter()
                .next()?
        };
        let day = || self.times.column_by_name(DATE)?.as_primitive_opt::<Date32Type>()?.slice(row, 1).iter().next()?;
        let arrival = ARRIVAL_TIMES.into_iter().filter_map(time).min();
        let arrival = arrival.or_else(|| Some(i64::from(day()?) * DAY_MICROS)).unwrap_or(i64::MIN);
        arrival.min(time(OCCURRED_AT).unwrap_or(i64::MAX))
    }

    /// Does nothing if there is no such column. A value that its type cannot hold becomes null.
    pub fn change(&mut self, name: &str, changes: &CellChanges) -> Result<(), ArrowError> {
        let Some(old) = self.column(name).filter(|_| !changes.is_empty()) else { return Ok(()) };
        let each_row = || (0..self.batch.num_rows()).map(|row| changes.get(&row));
        let is_changed: BooleanArray = each_row().map(|change| Some(change.is_some())).collect();
        let values: StringArray = each_row().map(|change| change?.as_deref()).collect();
        self.replace(name, zip(&is_changed, &cast(&values, old.data_type())?, old)?)
    }

    pub fn replace(&mut self, name: &str, column: ArrayRef) -> Result<(), ArrowError> {
        let mut columns = self.batch.columns().to_vec();
        columns[self.batch.schema().index_of(name)?] = column;
        (self.batch, self.is_changed) = (RecordBatch::try_new(self.batch.schema(), columns)?, true);
        Ok(())
    }

    pub fn clear(&mut self, name: &str, rows: &CellChanges) -> Result<(), ArrowError> {
        self.change(name, &rows.keys().map(|&row| (row, None)).collect())
    }

    /// Deletes rows. Only for a lookup table, whose rows have no timestamps.
    pub fn remove(&mut self, rows: &CellChanges) -> Result<(), ArrowError> {
        if !rows.is_empty() {
            let is_kept: BooleanArray = (0..self.batch.num_rows()).map(|row| Some(!rows.contains_key(&row))).collect();
            (self.batch, self.is_changed) = (filter_record_batch(&self.batch, &is_kept)?, true);
        }
        Ok(())
    }

    pub fn if_changed(self) -> Option<RecordBatch> {
        self.is_changed.then_some(self.batch)
    }
}

fn without_zero_places(number: &str) -> &str {
    number.split_once('.').filter(|(_, places)| places.bytes().all(|digit| digit == b'0')).map_or(number, |it| it.0)
}
