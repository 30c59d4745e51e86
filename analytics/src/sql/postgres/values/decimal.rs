//! `NUMERIC` in 38 digits: exact where PostgreSQL is, and rounded half away from zero.

use arrow::datatypes::{DataType, i256};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};

const DIGITS: u8 = 38;
/// This scale leaves 19 digits before the point, which hold any `BIGINT`.
pub(crate) const QUOTIENT_SCALE: i8 = 19;
/// The type of a quotient, and of a `NUMERIC` that is given no scale.
pub const QUOTIENT: DataType = with_scale(QUOTIENT_SCALE);
/// A rounded quotient or product with fewer digits than this would mislead.
const LEAST_DIGITS: i32 = 9;

pub const fn with_scale(scale: i8) -> DataType {
    DataType::Decimal128(DIGITS, scale)
}

/// 0 for anything but a decimal.
pub fn scale_of(data_type: &DataType) -> i8 {
    if let DataType::Decimal128(_, scale) = data_type { *scale } else { 0 }
}

/// `units` times ten to the power of minus `scale`.
#[derive(Debug, Clone, Copy)]
pub struct Decimal {
    pub units: i256,
    pub scale: i32,
}

#[derive(Debug, Clone, Copy)]
pub enum Rounding {
    Nearest,
    TowardZero,
    Down,
    Up,
}

impl Decimal {
    pub fn new(units: i128, scale: i8) -> Self {
        Self { units: i256::from_i128(units), scale: scale.into() }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let parts = || {
            let (mantissa, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            let digits = [whole.strip_prefix(['+', '-']).unwrap_or(whole), fraction].concat();
            let units = i256::from_string(digits.bytes().all(|it| it.is_ascii_digit()).then_some(&digits)?)?;
            let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
            Some(Self { units: if whole.starts_with('-') { -units } else { units }, scale })
        };
        parts().ok_or_else(|| exec_datafusion_err!("'{text}' is not a NUMERIC"))
    }

    pub fn rounded(self, scale: i32, rounding: Rounding) -> Result<Self> {
        let units = match scale.saturating_sub(self.scale) {
            0 => self.units,
            more @ 1.. => power_of_ten(more).and_then(|ten| self.units.checked_mul(ten)).ok_or_else(out_of_range)?,
            fewer => divide(self.units, power_of_ten(fewer.saturating_neg()).unwrap_or(i256::MAX), rounding),
        };
        Ok(Self { units, scale })
    }

    /// The units of the nearest value of that type.
    pub fn fit(self, digits: u8, scale: i8) -> Result<i128> {
        let units = self.rounded(scale.into(), Rounding::Nearest)?.units.to_i128();
        match units.filter(|units| units.unsigned_abs() < 10_u128.pow(digits.into())) {
            Some(units) => Ok(units),
            None if digits == DIGITS => Err(out_of_range()),
            None => exec_err!("{self} does not fit a NUMERIC({digits}, {scale})"),
        }
    }

    pub fn units_at(self, scale: i8) -> Result<i128> {
        self.fit(DIGITS, scale)
    }

    pub fn add(self, other: Self, scale: i8) -> Result<i128> {
        let (a, b) = self.aligned(other)?;
        Self { units: a.units.checked_add(b.units).ok_or_else(out_of_range)?, ..a }.units_at(scale)
    }

    pub fn subtract(self, other: Self, scale: i8) -> Result<i128> {
        self.add(Self { units: -other.units, ..other }, scale)
    }

    pub fn multiply(self, other: Self, scale: i8) -> Result<i128> {
        let product = Self { units: self.units.wrapping_mul(other.units), scale: self.scale + other.scale };
        if product.scale <= scale.into() {
            return product.units_at(scale);
        }
        product.divide(Self::new(1, 0), scale)
    }

    pub fn divide(self, divisor: Self, scale: i8) -> Result<i128> {
        let (dividend, divisor) = Self { scale: self.scale - i32::from(scale), ..self }.aligned(divisor.nonzero()?)?;
        let units = divide(dividend.units, divisor.units, Rounding::Nearest);
        let is_short = power_of_ten(LEAST_DIGITS).is_some_and(|least| units.wrapping_abs() < least);
        if is_short && units * divisor.units != dividend.units {
            return exec_err!("a result is too near zero for a NUMERIC: CAST an operand to DOUBLE PRECISION");
        }
        Self { units, scale: scale.into() }.units_at(scale)
    }

    pub fn whole_quotient(self, divisor: Self) -> Result<i128> {
        let (dividend, divisor) = self.aligned(divisor.nonzero()?)?;
        Self { units: dividend.units / divisor.units, scale: 0 }.units_at(0)
    }

    pub fn remainder(self, divisor: Self, scale: i8) -> Result<i128> {
        let (dividend, divisor) = self.aligned(divisor.nonzero()?)?;
        Self { units: dividend.units % divisor.units, ..dividend }.units_at(scale)
    }

    /// The nearest double. Arrow's cast can be one off, since it rounds twice.
    pub fn to_double(self) -> f64 {
        match self.units.to_i128() {
            Some(units) if units.unsigned_abs() < 1 << 53 && (0..=22).contains(&self.scale) => {
                units as f64 / 10_i128.pow(self.scale as u32) as f64
            }
            _ => format!("{}e{}", self.units, -self.scale).parse().expect("digits and an exponent"),
        }
    }

    fn aligned(self, other: Self) -> Result<(Self, Self)> {
        let scale = self.scale.max(other.scale);
        Ok((self.rounded(scale, Rounding::Nearest)?, other.rounded(scale, Rounding::Nearest)?))
    }

    fn nonzero(self) -> Result<Self> {
        if self.units == i256::ZERO { Err(division_by_zero()) } else { Ok(self) }
    }
}

impl std::fmt::Display for Decimal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let places = match self.scale {
            0 => return write!(f, "{}", self.units),
            1..=76 => self.scale as usize,
            _ => return write!(f, "{}e{}", self.units, -self.scale),
        };
        let digits = format!("{:0>1$}", self.units.wrapping_abs().to_string(), places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        write!(f, "{}{whole}.{fraction}", if self.units.is_negative() { "-" } else { "" })
    }
}

fn power_of_ten(exponent: i32) -> Option<i256> {
    match 10_i128.checked_pow(exponent as u32) {
        Some(small) => Some(i256::from_i128(small)),
        None => i256::from_i128(10).checked_pow(exponent as u32),
    }
}

fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> i256 {
    let (quotient, remainder) = (dividend / divisor, (dividend % divisor).wrapping_abs());
    let is_negative = dividend.is_negative() != divisor.is_negative();
    let goes_away_from_zero = match rounding {
        _ if remainder == i256::ZERO => false,
        Rounding::Nearest => remainder >= divisor.wrapping_abs() - remainder,
        Rounding::TowardZero => false,
        Rounding::Down => is_negative,
        Rounding::Up => !is_negative,
    };
    match (goes_away_from_zero, is_negative) {
        (false, _) => quotient,
        (true, false) => quotient + i256::ONE,
        (true, true) => quotient - i256::ONE,
    }
}

fn out_of_range() -> DataFusionError {
    exec_datafusion_err!(
        "a number is too large for a NUMERIC, which has 38 digits, 19 of them after the point in a quotient: CAST an \
         operand to DOUBLE PRECISION"
    )
}

pub fn division_by_zero() -> DataFusionError {
    exec_datafusion_err!("division by zero: for a null in its place, write x / nullif(y, 0)")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sql::postgres::tests::seeded;

    fn number(text: &str) -> Decimal {
        Decimal::parse(text).unwrap()
    }

    #[test]
    fn a_tie_rounds_away_from_zero() {
        let ways = [Rounding::Nearest, Rounding::TowardZero, Rounding::Down, Rounding::Up];
        let rounded = |text| ways.map(|way| number(text).rounded(0, way).unwrap().to_string());
        assert_eq!(rounded("2.5"), ["3", "2", "2", "3"]);
        assert_eq!(rounded("-2.5"), ["-3", "-2", "-3", "-2"]);
        assert_eq!(rounded("2.49"), ["2", "2", "2", "3"]);
    }

    #[test]
    fn only_digits_a_point_and_an_exponent_are_read() {
        assert_eq!([" +1.50 ", "-.05", "15e-3"].map(|text| number(text).to_string()), ["1.50", "-0.05", "0.015"]);
        assert!(["", ".", "1,5", "--1", "1e", "1.2.3"].into_iter().all(|text| Decimal::parse(text).is_err()));
    }

    #[test]
    fn a_value_that_rounds_past_its_precision_does_not_fit() {
        assert_eq!(number("99.94").fit(3, 1).unwrap(), 999);
        assert!(number("99.95").fit(3, 1).is_err());
    }

    #[test]
    fn a_quotient_is_rounded_or_refused_if_few_digits_are_left() {
        let divide = |a, b| number(a).divide(number(b), QUOTIENT_SCALE);
        assert_eq!(divide("2", "3").unwrap(), 6_666_666_666_666_666_667);
        assert!(divide("1e-15", "3").is_err() && divide("1", "0").is_err());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn text_gives_the_same_number_and_the_nearest_double(units: i64, scale in 0..=38_i8) {
            let text = Decimal::new(units.into(), scale).to_string();
            prop_assert_eq!(number(&text).units_at(scale).unwrap(), i128::from(units));
            prop_assert_eq!(number(&text).to_double(), text.parse::<f64>().unwrap());
        }

        #[test]
        fn arithmetic_agrees_with_that_of_integers(a: i64, b in 1..i32::MAX) {
            let (a, b) = (i128::from(a), i128::from(b));
            let (x, y) = (Decimal::new(a, 2), Decimal::new(b, 1));
            prop_assert_eq!(x.subtract(y, 2).unwrap(), a - b * 10);
            prop_assert_eq!(x.multiply(y, 3).unwrap(), a * b);
            prop_assert_eq!((x.whole_quotient(y).unwrap(), x.remainder(y, 2).unwrap()), (a / (b * 10), a % (b * 10)));
        }
    }
}
