//! The first pass: tries every reading on every value, and settles how each column is read.

use super::dates::Moment;
use super::numbers::is_identifier;
use super::reading::{Reading, Value, means_null};
use super::rows::Cell;
use super::{ColumnType, DecimalMark, Options, refuse, shown};
use crate::LakeResult;

/// A reading that has failed this often, and more often than not, is tried no further.
const HOPELESS_AFTER: u64 = 200;

/// What is known of one column.
pub(super) struct Survey {
    name: String,
    /// From `--type`, or the table that is appended to.
    wanted: Option<ColumnType>,
    trials: Vec<Trial>,
    /// The first value that two readings take differently.
    doubt: Option<Sighting>,
    short_year: Option<Sighting>,
    lacks_offsets: bool,
    words_for_null: u64,
    /// Whether every value is so; `None` before the first.
    are_serial_dates: Option<bool>,
    are_numbers_in_quotes: Option<bool>,
}

struct Trial {
    reading: Reading,
    fits: u64,
    misfits: u64,
    first_misfit: Option<Sighting>,
    is_wide: bool,
}

struct Sighting {
    line: u64,
    shown: String,
}

/// How one column is read. Text has no reading.
pub(super) struct Plan {
    pub name: String,
    pub column_type: ColumnType,
    pub reading: Option<Reading>,
}

impl Survey {
    pub fn new(name: &str, wanted: Option<ColumnType>, options: &Options) -> Self {
        let is_allowed = |reading: &Reading| match *reading {
            _ if wanted.is_some_and(|wanted| !reading.types().contains(&wanted)) => false,
            Reading::Booleans => true,
            Reading::SerialDates => wanted.is_some(),
            Reading::Numbers(mark) => options.decimal.is_none_or(|given| given == mark),
            Reading::Dates(order) => options.dates.is_none_or(|given| given == order),
        };
        let trial = |reading| Trial { reading, fits: 0, misfits: 0, first_misfit: None, is_wide: false };
        Self {
            name: name.to_owned(),
            wanted,
            trials: Reading::ALL.into_iter().filter(is_allowed).map(trial).collect(),
            doubt: None,
            short_year: None,
            lacks_offsets: false,
            words_for_null: 0,
            are_serial_dates: None,
            are_numbers_in_quotes: None,
        }
    }

    pub fn see(&mut self, line: u64, cell: &Cell) {
        let text = cell.text.trim();
        if means_null(text) {
            self.words_for_null += 1;
            return;
        }
        if self.wanted.is_none() {
            self.see_untyped(text, cell.is_string);
        }
        let sighting = || Sighting { line, shown: shown(text) };
        let mut earlier = None;
        for trial in &mut self.trials {
            let may_read = !cell.is_string || self.wanted.is_some() || matches!(trial.reading, Reading::Dates(_));
            let Some(value) = may_read.then(|| trial.reading.read(text)).flatten() else {
                trial.misfits += 1;
                trial.first_misfit.get_or_insert_with(sighting);
                continue;
            };
            trial.fits += 1;
            trial.is_wide |= value.is_wide();
            if earlier.replace(value).is_some_and(|earlier| earlier != value) {
                self.doubt.get_or_insert_with(sighting);
            }
            if let Value::Moment(Moment { time, offset, has_short_year, .. }) = value {
                self.lacks_offsets |= time.is_some() && offset.is_none();
                self.short_year = self.short_year.take().or_else(|| has_short_year.then(sighting));
            }
        }
    }

    fn see_untyped(&mut self, text: &str, is_string: bool) {
        let is_identifier = is_identifier(text);
        self.trials.retain(|trial| !is_identifier && (trial.misfits < HOPELESS_AFTER || trial.misfits < trial.fits));
        let is_serial_date = || !is_string && Reading::SerialDates.read(text).is_some();
        let is_number_in_quotes = || is_string && !is_identifier && text.parse::<f64>().is_ok();
        self.are_serial_dates = Some(self.are_serial_dates.unwrap_or(true) && is_serial_date());
        self.are_numbers_in_quotes = Some(self.are_numbers_in_quotes.unwrap_or(true) && is_number_in_quotes());
    }

    /// The readings that take every value.
    fn fitting(&self) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(|trial| trial.misfits == 0 && (trial.fits > 0 || self.wanted.is_some()))
    }

    /// The reading that this column shows to be the file's, by failing its rival.
    fn proof(&self) -> Option<Reading> {
        let mut fitting = self.fitting();
        fitting.next().filter(|_| fitting.next().is_none()).map(|trial| trial.reading)
    }

    fn choose(&self, proven: &[Reading], has_decimal_points: bool) -> LakeResult<Option<&Trial>> {
        let fitting: Vec<&Trial> = self.fitting().collect();
        let (name, Some(Sighting { line, shown }), &[first, second]) = (&self.name, &self.doubt, &fitting[..]) else {
            return fitting.first().map_or_else(|| self.check_is_text().map(|()| None), |trial| Ok(Some(*trial)));
        };
        let is_numbers = first.reading == Reading::Numbers(DecimalMark::Point);
        match (proven.contains(&first.reading), proven.contains(&second.reading)) {
            (true, false) => Ok(Some(first)),
            (false, true) => Ok(Some(second)),
            (false, false) if is_numbers && has_decimal_points && !second.is_wide => Ok(Some(first)),
            _ if is_numbers => refuse(format!(
                "in `{name}`, {shown} at line {line} may have a decimal mark or a thousands mark: give `--decimal \
                 point` or `--decimal comma`"
            )),
            _ => refuse(format!(
                "in `{name}`, {shown} at line {line} may start with its day or its month: give `--dates day-first` or \
                 `--dates month-first`"
            )),
        }
    }

    /// A column of numbers with a stray word in it is more likely broken than text.
    fn check_is_text(&self) -> LakeResult<()> {
        let name = &self.name;
        let Some(best) = self.trials.iter().rev().max_by_key(|trial| trial.fits) else { return Ok(()) };
        let Some(Sighting { line, shown }) = &best.first_misfit else { return Ok(()) };
        match self.wanted {
            Some(wanted) => refuse(format!("`{name}` must hold {}, but line {line} has {shown}", wanted.plural())),
            None if best.fits > best.misfits => refuse(format!(
                "`{name}` holds mostly {}, but line {line} has {shown}: mend it, leave it out with `--skip-lines \
                 {line}`, or keep the column as text with `--type {name}=text`",
                best.reading.types()[usize::from(best.is_wide)].plural()
            )),
            None => Ok(()),
        }
    }

    fn plan(&self, trial: Option<&Trial>, options: &Options, notes: &mut Vec<String>) -> LakeResult<Plan> {
        let name = self.name.clone();
        if self.are_serial_dates == Some(true) {
            notes.push(format!("if the numbers in `{name}` are a spreadsheet's dates, give `--type {name}=date`"));
        }
        if self.are_numbers_in_quotes == Some(true) {
            notes.push(format!(
                "the numbers in `{name}` are in quotes, so they are text unless `--type` says otherwise"
            ));
        }
        let Some(trial) = trial else { return Ok(Plan { name, column_type: ColumnType::Text, reading: None }) };
        if let (Some(Sighting { line, shown }), None) = (&self.short_year, options.dates) {
            return refuse(format!(
                "in `{name}`, {shown} at line {line} has a year of two digits: if that comes last, give `--dates \
                 day-first` or `--dates month-first`; if not, `--type {name}=text`"
            ));
        }
        if self.lacks_offsets && options.time_zone.is_none() {
            notes.push(format!("took the times in `{name}` that have no offset as UTC; `--time-zone` names another"));
        }
        if self.words_for_null > 0 {
            notes.push(format!("took words such as `n/a` in `{name}` as null, {} in all", self.words_for_null));
        }
        let column_type = self.wanted.unwrap_or(trial.reading.types()[usize::from(trial.is_wide)]);
        Ok(Plan { name, column_type, reading: Some(trial.reading) })
    }
}

/// A column that can be read in two ways follows the others, if they agree.
pub(super) fn settle(
    columns: &[Survey],
    has_decimal_points: bool,
    options: &Options,
    notes: &mut Vec<String>,
) -> LakeResult<Vec<Plan>> {
    let proven: Vec<Reading> = columns.iter().filter_map(Survey::proof).collect();
    columns.iter().map(|column| column.plan(column.choose(&proven, has_decimal_points)?, options, notes)).collect()
}
