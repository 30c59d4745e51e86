//! PostgreSQL's values and their text, with no knowledge of plans or expressions.

pub mod calendar;
pub mod decimal;
pub mod interval;
pub mod time_text;
pub mod zone;
