//! Turns a Rust closure on values into a scalar function (UDF) of the plan. A null argument gives null.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListBuilder, PrimitiveArray, StringArray, StringBuilder, StringViewArray,
    make_array,
};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowNativeType, DataType, Decimal128Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, i256,
};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::interval_arithmetic::Interval as Bounds;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::typed::Typed;

/// Calls with the same name, arguments and result type count as equal, so `row` must depend on nothing else.
pub(super) fn unary<A: Input + ?Sized, R: Output>(
    name: impl Into<String>,
    a: Typed,
    returns: DataType,
    row: impl FnMut(&A) -> Result<R> + Closure,
) -> Typed {
    let run: Box<Run> = Box::new(move |arguments, is_lenient| {
        let (a, mut row) = (A::column(&arguments[0].values)?, row.clone());
        each_row(arguments, is_lenient, &mut |at| row(A::at(&a, arguments[0].index(at))))
    });
    Kernel::call(name.into(), vec![a], returns, run)
}

pub(super) fn binary<A: Input + ?Sized, B: Input + ?Sized, R: Output>(
    name: impl Into<String>,
    [a, b]: [Typed; 2],
    returns: DataType,
    row: impl FnMut(&A, &B) -> Result<R> + Closure,
) -> Typed {
    let run: Box<Run> = Box::new(move |arguments, is_lenient| {
        let (a, b, mut row) = (A::column(&arguments[0].values)?, B::column(&arguments[1].values)?, row.clone());
        each_row(arguments, is_lenient, &mut |at| {
            row(A::at(&a, arguments[0].index(at)), B::at(&b, arguments[1].index(at)))
        })
    });
    Kernel::call(name.into(), vec![a, b], returns, run)
}

pub(super) fn ternary<A: Input + ?Sized, B: Input + ?Sized, C: Input + ?Sized, R: Output>(
    name: impl Into<String>,
    [a, b, c]: [Typed; 3],
    returns: DataType,
    row: impl FnMut(&A, &B, &C) -> Result<R> + Closure,
) -> Typed {
    let run: Box<Run> = Box::new(move |arguments, is_lenient| {
        let [a, b, c] = arguments else { return internal_err!("three arguments were planned") };
        let (columns, mut row) = ((A::column(&a.values)?, B::column(&b.values)?, C::column(&c.values)?), row.clone());
        each_row(arguments, is_lenient, &mut |at| {
            row(A::at(&columns.0, a.index(at)), B::at(&columns.1, b.index(at)), C::at(&columns.2, c.index(at)))
        })
    });
    Kernel::call(name.into(), vec![a, b, c], returns, run)
}

/// Here nulls are passed over: `row` gets the other arguments, in order.
pub(super) fn variadic<A: Input + Copy, R: Output>(
    name: impl Into<String>,
    arguments: Vec<Typed>,
    returns: DataType,
    row: fn(Vec<A>) -> Result<R>,
) -> Typed {
    let run: Box<Run> = Box::new(move |arguments, _| {
        let columns = arguments.iter().map(|it| Ok((it, A::column(&it.values)?))).collect::<Result<Vec<_>>>()?;
        let each = (0..count_rows(arguments)).map(|at| {
            let present = columns.iter().filter(|(it, _)| it.values.is_valid(it.index(at)));
            row(present.map(|(it, column)| *A::at(column, it.index(at))).collect()).map(Some)
        });
        Ok(R::array(each.collect::<Result<_>>()?))
    });
    Kernel::call(name.into(), arguments, returns, run)
}

/// The same value, of which the optimiser knows nothing: not even that it cannot be null.
pub(super) fn opaque(value: Typed) -> Typed {
    let returns = if let DataType::Dictionary(_, plain) = &value.data_type { plain } else { &value.data_type }.clone();
    Kernel::call("opaque".into(), vec![value], returns, Box::new(|arguments, _| Ok(arguments[0].values.clone())))
}

/// Maps a whole column at a time, to the same type.
pub(super) fn on_column(name: &str, value: Typed, map: fn(&ArrayRef) -> Result<ArrayRef>) -> Typed {
    let returns = value.data_type.clone();
    Kernel::call(name.into(), vec![value], returns, Box::new(move |arguments, _| map(&arguments[0].values)))
}

/// Whether `expr` has a function of ours that fails on some values.
pub(super) fn can_fail(expr: &Expr) -> bool {
    const NEVER_FAIL: [&str; 7] =
        ["comparable", "opaque", "upper", "lower", "json_get_json", "json_as_text", "json_get_str"];
    let fails = |function: &ScalarUDF| function.inner().is::<Kernel>() && !NEVER_FAIL.contains(&function.name());
    expr.exists(|node| Ok(matches!(node, Expr::ScalarFunction(call) if fails(&call.func)))).unwrap_or(true)
}

/// If `expr` is a call of ours, the same call with null for each row on which it fails.
pub(super) fn with_null_for_errors(expr: Expr) -> Expr {
    let Expr::ScalarFunction(call) = &expr else { return expr };
    let Some(kernel) = call.func.inner().downcast_ref::<Kernel>() else { return expr };
    let lenient = Kernel { name: format!("try {}", kernel.name), is_lenient: true, ..kernel.clone() };
    ScalarUDF::from(lenient).call(call.args.clone())
}

/// Each batch gets its own clone of the closure, which may cache what it has parsed.
pub(super) trait Closure: Clone + Send + Sync + 'static {}

impl<T: Clone + Send + Sync + 'static> Closure for T {}

struct Argument {
    values: ArrayRef,
    /// One value stands for every row.
    is_constant: bool,
}

impl Argument {
    fn index(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }
}

fn count_rows(arguments: &[Argument]) -> usize {
    arguments.iter().find(|argument| !argument.is_constant).map_or(1, |argument| argument.values.len())
}

fn each_row<R: Output>(
    arguments: &[Argument],
    is_lenient: bool,
    row: &mut dyn FnMut(usize) -> Result<R>,
) -> Result<ArrayRef> {
    let rows = count_rows(arguments);
    let nulls: Vec<_> = arguments.iter().filter_map(|it| Some((it, it.values.logical_nulls()?))).collect();
    let is_null = |at| nulls.iter().any(|(argument, nulls)| nulls.is_null(argument.index(at)));
    let mut results = Vec::with_capacity(rows);
    for at in 0..rows {
        let result = (!is_null(at)).then(|| row(at)).transpose();
        results.push(if is_lenient { result.unwrap_or(None) } else { result? });
    }
    Ok(R::array(results))
}

type Run = dyn Fn(&[Argument], bool) -> Result<ArrayRef> + Send + Sync;

#[derive(Clone)]
struct Kernel {
    name: String,
    returns: DataType,
    signature: Signature,
    is_lenient: bool,
    run: Arc<Run>,
}

impl Kernel {
    /// Not generic, so that it is compiled once and not for each closure.
    fn call(name: String, arguments: Vec<Typed>, returns: DataType, run: Box<Run>) -> Typed {
        let signature = Signature::any(arguments.len(), Volatility::Immutable);
        let function =
            ScalarUDF::from(Self { name, returns: returns.clone(), signature, is_lenient: false, run: run.into() });
        Typed { expr: function.call(arguments.into_iter().map(|it| it.expr).collect()), data_type: returns }
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    /// The default bounds have no type, which makes a sort by `n + 1 > 2` fail DataFusion's check of its own plan.
    fn evaluate_bounds(&self, _: &[&Bounds]) -> Result<Bounds> {
        Bounds::make_unbounded(&self.returns)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = call.args.into_iter().map(|argument| {
            let is_constant = matches!(argument, ColumnarValue::Scalar(_));
            let mut values = argument.into_array(1)?;
            if let DataType::Dictionary(_, plain) = values.data_type() {
                values = cast(&values, plain)?;
            }
            Ok(Argument { values, is_constant })
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let untyped = (self.run)(&arguments, self.is_lenient)?.to_data();
        // An `i64` may be a time, and an `i128` has a scale.
        let results = make_array(untyped.into_builder().data_type(self.returns.clone()).build()?);
        Ok(match arguments.iter().all(|argument| argument.is_constant) {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&results, 0)?),
            false => ColumnarValue::Array(results),
        })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.returns == other.returns
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

pub(super) trait Input: 'static {
    type Column;
    fn column(values: &ArrayRef) -> Result<Self::Column>;
    fn at(column: &Self::Column, row: usize) -> &Self;
}

macro_rules! fixed_width_input {
    ($($native:ty),*) => {$(
        impl Input for $native {
            type Column = ScalarBuffer<$native>;

            fn column(values: &ArrayRef) -> Result<Self::Column> {
                if values.data_type().primitive_width() != Some(size_of::<$native>()) {
                    return internal_err!("{} was planned as {}", values.data_type(), stringify!($native));
                }
                let data = values.to_data();
                Ok(ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()))
            }

            fn at(column: &Self::Column, row: usize) -> &Self {
                &column[row]
            }
        }
    )*};
}

fixed_width_input!(i32, i64, i128, i256, f32, f64, IntervalMonthDayNano);

impl Input for str {
    type Column = StringViewArray;

    fn column(values: &ArrayRef) -> Result<Self::Column> {
        Ok(cast(values, &DataType::Utf8View)?.as_string_view().clone())
    }

    fn at(column: &Self::Column, row: usize) -> &Self {
        column.value(row)
    }
}

/// A list with no nulls in it.
impl<T: Input<Column = ScalarBuffer<T>> + ArrowNativeType> Input for [T] {
    type Column = (OffsetBuffer<i32>, ScalarBuffer<T>);

    fn column(values: &ArrayRef) -> Result<Self::Column> {
        let Some(lists) = values.as_list_opt() else {
            return internal_err!("{} was planned as a list", values.data_type());
        };
        Ok((lists.offsets().clone(), T::column(lists.values())?))
    }

    fn at((offsets, items): &Self::Column, row: usize) -> &Self {
        &items[offsets[row] as usize..offsets[row + 1] as usize]
    }
}

pub(super) trait Output: Sized + 'static {
    fn array(values: Vec<Option<Self>>) -> ArrayRef;
}

macro_rules! output {
    ($($native:ty => $array:ty),*) => {$(
        impl Output for $native {
            fn array(values: Vec<Option<Self>>) -> ArrayRef {
                Arc::new(<$array>::from(values))
            }
        }
    )*};
}

output!(
    bool => BooleanArray,
    String => StringArray,
    i32 => PrimitiveArray<Int32Type>,
    i64 => PrimitiveArray<Int64Type>,
    i128 => PrimitiveArray<Decimal128Type>,
    f64 => PrimitiveArray<Float64Type>,
    IntervalMonthDayNano => PrimitiveArray<IntervalMonthDayNanoType>
);

impl<T: Output> Output for Option<T> {
    fn array(values: Vec<Option<Self>>) -> ArrayRef {
        T::array(values.into_iter().map(Option::flatten).collect())
    }
}

impl Output for Vec<Option<String>> {
    fn array(values: Vec<Option<Self>>) -> ArrayRef {
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.extend(values);
        Arc::new(lists.finish())
    }
}
