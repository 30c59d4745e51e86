//! An aggregate over a sliding window, recomputed for each frame. DataFusion subtracts the rows that leave, so one NaN
//! or huge value spoils every later frame, and many of its aggregates cannot slide at all. To share a sort it also
//! reverses a growing window, which turns it into a sliding one; it cannot reverse ours.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};

/// The call's arguments must already be of the types that `function` takes.
pub(super) fn recomputed(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    let name = format!("recomputed {}", function.name());
    Arc::new(Recomputed { function, name, signature: Signature::variadic_any(Volatility::Immutable) }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Recomputed {
    function: Arc<AggregateUDF>,
    name: String,
    signature: Signature,
}

impl AggregateUDFImpl for Recomputed {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.function.return_type(arguments)
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        self.function.return_field(arguments)
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.function.default_value(data_type)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let AccumulatorArgs { return_field, ignore_nulls, is_reversed, is_distinct, .. } = call;
        let (function, schema, name) = (self.function.clone(), call.schema.clone(), call.name.to_owned());
        let (exprs, expr_fields) = (call.exprs.to_vec(), call.expr_fields.to_vec());
        let start = move || {
            function.accumulator(AccumulatorArgs {
                return_field: return_field.clone(),
                schema: &schema,
                ignore_nulls,
                order_bys: &[],
                is_reversed,
                name: &name,
                is_distinct,
                exprs: &exprs,
                expr_fields: &expr_fields,
            })
        };
        Ok(Box::new(Frame { start: Box::new(start), columns: Vec::new() }))
    }
}

struct Frame {
    start: Box<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>,
    /// The arguments in the frame's rows.
    columns: Vec<ArrayRef>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, entering: &[ArrayRef]) -> Result<()> {
        let joined = self.columns.iter().zip(entering).map(|(held, entering)| concat(&[held, entering]));
        self.columns = if self.columns.is_empty() { entering.to_vec() } else { joined.collect::<Result<_, _>>()? };
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, leaving: &[ArrayRef]) -> Result<()> {
        for (held, leaving) in self.columns.iter_mut().zip(leaving) {
            *held = held.slice(leaving.len(), held.len() - leaving.len());
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = (self.start)()?;
        if self.columns.first().is_some_and(|column| !column.is_empty()) {
            accumulator.update_batch(&self.columns)?;
        }
        accumulator.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.columns.iter().map(|column| column.get_array_memory_size()).sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window is not worked out in parts")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window is not worked out in parts")
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.columns.fmt(f)
    }
}
