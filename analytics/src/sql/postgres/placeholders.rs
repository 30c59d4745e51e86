//! Placeholders for the functions and operators that PostgreSQL has and DataFusion's planner does not. They only let a
//! query be planned: `plan` then replaces each call.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err, plan_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::{cast, coalesce, ident, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::coercion::common_type;
use super::syntax::NAMED_CAST;
use super::typed::{Kind, Typed};
use super::values::decimal::QUOTIENT;
use super::{arithmetic, functions};

/// DataFusion has `coalesce`, but not for a date beside a quoted literal.
const FUNCTIONS: [&str; 9] =
    [NAMED_CAST, "age", "coalesce", "convert_from", "date_trunc_in_zone", "div", "mod", "sign", "timezone"];
/// DataFusion has the first two, but not for intervals.
const AGGREGATES: [&str; 3] = ["avg", "percentile_cont", "percentile_disc"];

pub(super) fn register(state: &mut SessionState) -> Result<()> {
    for name in FUNCTIONS {
        state.register_udf(Arc::new(ScalarUDF::from(Placeholder::new(name))))?;
    }
    for name in AGGREGATES {
        state.register_udaf(Arc::new(AggregateUDF::from(Placeholder::new(name))))?;
    }
    state.register_expr_planner(Arc::new(Operators))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Placeholder {
    name: String,
    signature: Signature,
}

impl Placeholder {
    fn new(name: &str) -> Self {
        Self { name: name.into(), signature: Signature::variadic_any(Volatility::Immutable) }
    }
}

impl ScalarUDFImpl for Placeholder {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of `{}` follows from its arguments' fields", self.name)
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        if self.name == NAMED_CAST {
            return Ok(arguments[0].to_string());
        }
        let names: Vec<String> = arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        Ok(format!("{}({})", self.name, names.join(",")))
    }

    /// The field of the function that will replace this placeholder.
    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        if self.name == NAMED_CAST {
            return Ok(call.arg_fields[0].clone());
        }
        let arguments = call.arg_fields.iter().zip(call.scalar_arguments).map(|(field, constant)| match constant {
            Some(constant) => Ok(Typed::literal((*constant).clone())),
            None => Typed { expr: ident(field.name()), data_type: field.data_type().clone() }.normalized(),
        });
        let (arguments, schema) = (arguments.collect::<Result<Vec<_>>>()?, DFSchema::empty());
        let data_type = match functions::replace(&self.name, &arguments, &schema)? {
            Some(replaced) => replaced.data_type,
            None if self.name == "coalesce" => {
                let nulls = arguments.iter().map(|it| ScalarValue::try_new_null(&it.data_type).map(lit));
                let theirs = coalesce(nulls.collect::<Result<_>>()?).get_type(&schema);
                theirs.or_else(|error| common_type(&arguments)?.ok_or(error))?
            }
            None => return plan_err!("{} takes another number of arguments", self.name),
        };
        Ok(Arc::new(Field::new(&self.name, data_type, true)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("`{}` cannot be used in LIMIT or in `range`: write its value", self.name)
    }
}

impl AggregateUDFImpl for Placeholder {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match (self.name.as_str(), Kind::of(&arguments[0])) {
            ("percentile_disc", _) | (_, Kind::Interval) => arguments[0].clone(),
            ("avg", Kind::Numeric) => QUOTIENT,
            _ => DataType::Float64,
        })
    }

    fn supports_within_group_clause(&self) -> bool {
        self.name != "avg"
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        plan_err!("{} does not take these arguments", self.name)
    }
}

/// Plans what DataFusion would turn down, such as an interval times a number, or an interval beside `'1 day'`.
#[derive(Debug)]
struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        // An alias in HAVING or ORDER BY has no type yet.
        let (Ok(left), Ok(right)) = (raw.left.get_type(schema), raw.right.get_type(schema)) else {
            return Ok(PlannerResult::Original(raw));
        };
        let name = raw.op.to_string();
        if let Some(operator) = arithmetic::OPERATORS.iter().find(|operator| operator.to_string() == name)
            && BinaryTypeCoercer::new(&left, operator, &right).get_result_type().is_err()
        {
            let call = ScalarUDF::from(Placeholder::new(&name)).call(vec![raw.left, raw.right]);
            return Ok(PlannerResult::Planned(call));
        }
        if matches!(raw.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) {
            match (Kind::of(&left), Kind::of(&right)) {
                (Kind::Interval | Kind::Boolean, Kind::Text) => raw.right = cast(raw.right, left),
                (Kind::Text, Kind::Interval | Kind::Boolean) => raw.left = cast(raw.left, right),
                _ => {}
            }
        }
        Ok(PlannerResult::Original(raw))
    }
}
