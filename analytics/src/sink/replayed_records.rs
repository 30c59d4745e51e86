//! The records that a replay has read. Those that compaction took from a foreign topic are not among them, so their
//! rows stay.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{Expr, col};
use roaring::RoaringTreemap;
use spillway_domain::stores::log::{Partition, Position};

use crate::transform::{OFFSET, PARTITION};

#[derive(Clone, Default)]
pub struct ReplayedRecords(BTreeMap<Partition, RoaringTreemap>);

impl ReplayedRecords {
    pub fn add(&mut self, Position { partition, offset }: Position) {
        self.0.entry(partition).or_default().insert(offset.cast_unsigned());
    }

    /// A filter for the rows that were made from them.
    pub(crate) fn filter(&self) -> Expr {
        let read = self.0.clone();
        let was_read = move |arguments: &[ColumnarValue]| {
            let columns = ColumnarValue::values_to_arrays(arguments)?;
            let places = columns[0].as_primitive::<Int32Type>().iter().zip(columns[1].as_primitive::<Int64Type>());
            let holds = |(partition, offset): (Option<i32>, Option<i64>)| {
                Some(read.get(&partition?)?.contains(offset?.cast_unsigned()))
            };
            let found: BooleanArray = places.map(|place| Some(holds(place) == Some(true))).collect();
            Ok(ColumnarValue::Array(Arc::new(found)))
        };
        let types = vec![DataType::Int32, DataType::Int64];
        create_udf("was_replayed", types, DataType::Boolean, Volatility::Immutable, Arc::new(was_read))
            .call(vec![col(PARTITION), col(OFFSET)])
    }
}
