//! Type inference, the first pass: reads every cell in both notations, and settles each column's notation and type.

use arrow::datatypes::DataType;
use jiff::tz::TimeZone;

use super::cells::{Cell, CellKind, NOTATIONS, Notation, TypedBy, Value, looks_like_data};
use super::chunks::{Column, Layout};
use super::dates::from_serial;
use super::options::Options;
use super::refusal::refuse;
use crate::LakeResult;
use crate::sql::sql_type;

/// A column with this many more words than values is text, and is read no further.
const TEXT_AFTER: i64 = 200;
const GIVE_DATES: &str = "give `--dates day-first` or `--dates month-first`";
const GIVE_DECIMAL: &str = "give `--decimal point` or `--decimal comma`";

/// A column's type, and the notation that its cells are read in.
type Conversion = (DataType, Notation);

/// What is known of one column. A place is a value and its line, as a message gives them.
#[derive(Default)]
pub(super) struct Inference {
    trials: Vec<Trial>,
    /// The first place at which the notations differ, and whether that is a date with points in it.
    ambiguity: Option<(String, bool)>,
    short_year: Option<String>,
    /// How many more of its cells look like numbers, dates or truth values than do not.
    lead: i64,
    words_for_null: u64,
    lacks_offsets: bool,
    /// Whether every value may be a spreadsheet's count of days; `None` before the first value.
    are_serial_dates: Option<bool>,
}

/// The state of inference for a column in one notation.
struct Trial {
    notation: Notation,
    /// How many cells do not parse in this notation.
    unread: u64,
    /// The types that hold every value so far, and the place at which the last type failed.
    types: Vec<DataType>,
    misfit: Option<String>,
    /// The most digits before the mark, needed after it, and written after it.
    digits: [i64; 3],
}

impl Inference {
    pub fn new(column: &Column, options: &Options) -> Self {
        let by_flags = |(mark, order)| (options.decimal.unwrap_or(mark), options.dates.unwrap_or(order));
        let trial = |notation| Trial { notation, unread: 0, types: column.types.clone(), misfit: None, digits: [0; 3] };
        Self { trials: NOTATIONS.map(by_flags).map(trial).into(), ..Self::default() }
    }

    pub fn observe(&mut self, cell: &Cell, column: &Column, options: &Options, place: impl Fn() -> String) {
        if column.types == [DataType::Utf8] || self.lead < -TEXT_AFTER {
            return;
        } else if cell.means_null() {
            return self.words_for_null += 1;
        }
        let values = [0, 1].map(|index| cell.read(self.trials[index].notation));
        self.lead += if values[0].is_some() || looks_like_data(&cell.text) { 1 } else { -1 };
        if cell.kind != CellKind::Typed && matches!(&values, [Some(one), Some(other)] if one != other) {
            self.ambiguity
                .get_or_insert_with(|| (place(), !cell.text.contains('/') && cell.text.matches('.').count() > 1));
        }
        let is_serial_date =
            values.iter().any(|it| matches!(it, Some(Value::Number(it)) if from_serial(it.nearest).is_some()));
        self.are_serial_dates = Some(is_serial_date && self.are_serial_dates != Some(false));
        let is_quoted = cell.kind == CellKind::String && column.typed_by == TypedBy::Values;
        for (trial, value) in self.trials.iter_mut().zip(values) {
            match &value {
                None => trial.unread += 1,
                Some(Value::ParsedTime(moment)) => {
                    self.lacks_offsets |= moment.time.is_some() && moment.offset.is_none();
                    self.short_year = self.short_year.take().or_else(|| moment.has_short_year.then(&place));
                }
                Some(Value::Number(it)) if !is_quoted || options.decimal.is_some() => {
                    let own = [it.digits.len() as i64 + it.exponent, -it.exponent, it.places.unwrap_or(0)];
                    trial.digits = [0, 1, 2].map(|index| trial.digits[index].max(own[index]));
                }
                Some(_) => trial.types.retain(|_| !is_quoted),
            }
            trial.narrow(value, column.typed_by);
            trial.misfit = trial.misfit.take().or_else(|| trial.types.is_empty().then(&place));
        }
    }

    fn holds_dates(&self) -> bool {
        self.trials.iter().any(|trial| trial.types.first().is_some_and(DataType::is_temporal))
    }

    /// A column that can be read in two ways follows the unambiguous columns of its kind, if they agree.
    fn choose(&self, name: &str, all: &[Self], layout: &Layout, notes: &mut Vec<String>) -> LakeResult<&Trial> {
        let is_open = self.trials.iter().all(|it| it.unread == 0) && self.trials.iter().any(|it| !it.types.is_empty());
        let (Some((place, has_points)), true, is_dates) = (&self.ambiguity, is_open, self.holds_dates()) else {
            return Ok(&self.trials[usize::from(self.trials[1].unread < self.trials[0].unread)]);
        };
        let proves = |it: &Self, index: usize| !it.trials[index].types.is_empty() && it.trials[1 - index].unread > 0;
        match [0, 1].map(|index| all.iter().any(|other| other.holds_dates() == is_dates && proves(other, index))) {
            [first, second] if first != second => Ok(&self.trials[usize::from(second)]),
            [false, _] if !is_dates && layout.has_decimal_points && self.trials[1].digits[2] == 0 => {
                Ok(&self.trials[0])
            }
            [false, _] if is_dates && *has_points => {
                notes.push(format!(
                    "took the day to come first in `{name}`, as in {place}; `--dates` can say otherwise"
                ));
                Ok(&self.trials[0])
            }
            _ if is_dates => refuse(format!("in `{name}`, {place} may start with its day or its month: {GIVE_DATES}")),
            _ => refuse(format!("in `{name}`, {place} may have a decimal mark or a thousands mark: {GIVE_DECIMAL}")),
        }
    }

    pub fn settle(all: &[Self], index: usize, layout: &Layout, notes: &mut Vec<String>) -> LakeResult<Conversion> {
        let (it, Column { name, types, typed_by }, options) = (&all[index], &layout.columns[index], layout.options);
        let trial = it.choose(name, all, layout, notes)?;
        let data_type = trial.types.first().cloned().unwrap_or(DataType::Utf8);
        match (&trial.misfit, &it.short_year) {
            (Some(place), _) if *typed_by != TypedBy::Values => {
                let fault = format!("`{name}` is {}, which cannot hold {place} as it is", sql_type(&types[0]));
                return refuse(format!("{fault}: mend that, or give `--type`, which may round and drop leading zeros"));
            }
            (Some(_), _) if it.lead < 0 => {}
            (Some(place), _) => notes.push(format!("kept `{name}` as text because of {place}; see `--type`")),
            (None, Some(place)) if options.dates.is_none() => {
                let fault = format!("in `{name}`, {place} has a year of two digits");
                return refuse(format!("{fault}: if that comes last, {GIVE_DATES}; if not, `--type {name}=text`"));
            }
            (None, _) => {
                if it.are_serial_dates == Some(true) && *typed_by == TypedBy::Values {
                    notes.push(format!(
                        "if the numbers in `{name}` are a spreadsheet's dates, give `--type {name}=date`"
                    ));
                }
                if it.lacks_offsets && options.time_zone.is_none() {
                    notes.push(format!("took the times in `{name}` that have no offset as UTC; see `--time-zone`"));
                }
                if it.words_for_null > 0 && data_type != DataType::Utf8 {
                    notes.push(format!("took {} words such as `n/a` in `{name}` as null", it.words_for_null));
                }
            }
        }
        Ok((data_type, trial.notation))
    }
}

impl Trial {
    fn narrow(&mut self, value: Option<Value>, typed_by: TypedBy) {
        let [whole, needed, written] = self.digits;
        self.types.retain_mut(|to| {
            if let (DataType::Decimal128(digits, scale), false) = (&mut *to, typed_by == TypedBy::Table) {
                let room = i64::from(*digits) - whole;
                *scale = written.min(room) as i8;
                if needed > room {
                    return false;
                }
            }
            // A time that the zone's clocks skipped is refused later, by the second pass.
            value.as_ref().is_some_and(|value| value.convert(to, typed_by, &TimeZone::UTC).is_some())
        });
    }
}
