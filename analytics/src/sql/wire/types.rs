//! PostgreSQL's types and their OIDs, and which of them stands for each of Arrow's.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    Bytea,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Text,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
}

/// What `pg_type` says of a type.
pub struct Facts {
    pub oid: u32,
    pub array_oid: u32,
    pub name: &'static str,
    pub sql_name: &'static str,
    /// In bytes, or -1.
    pub size: i16,
    pub category: &'static str,
}

/// `name`, `json`, `bpchar`, `varchar` and `char`, and their arrays. Their values are text.
const OTHER_TEXT_OIDS: [(u32, u32); 5] = [(19, 1003), (114, 199), (1042, 1014), (1043, 1015), (18, 1002)];
const OID_OIDS: (u32, u32) = (26, 1028);
const UNKNOWN_OID: u32 = 705;

impl Scalar {
    pub const ALL: [Self; 14] = {
        use Scalar::*;
        [Bool, Bytea, Int2, Int4, Int8, Float4, Float8, Numeric, Text, Date, Time, Timestamp, Timestamptz, Interval]
    };

    pub fn facts(self) -> Facts {
        let (oid, array_oid, name, sql_name, size, category) = match self {
            Self::Bool => (16, 1000, "bool", "boolean", 1, "B"),
            Self::Bytea => (17, 1001, "bytea", "bytea", -1, "U"),
            Self::Int2 => (21, 1005, "int2", "smallint", 2, "N"),
            Self::Int4 => (23, 1007, "int4", "integer", 4, "N"),
            Self::Int8 => (20, 1016, "int8", "bigint", 8, "N"),
            Self::Float4 => (700, 1021, "float4", "real", 4, "N"),
            Self::Float8 => (701, 1022, "float8", "double precision", 8, "N"),
            Self::Numeric => (1700, 1231, "numeric", "numeric", -1, "N"),
            Self::Text => (25, 1009, "text", "text", -1, "S"),
            Self::Date => (1082, 1182, "date", "date", 4, "D"),
            Self::Time => (1083, 1183, "time", "time without time zone", 8, "D"),
            Self::Timestamp => (1114, 1115, "timestamp", "timestamp without time zone", 8, "D"),
            Self::Timestamptz => (1184, 1185, "timestamptz", "timestamp with time zone", 8, "D"),
            Self::Interval => (1186, 1187, "interval", "interval", 16, "T"),
        };
        Facts { oid, array_oid, name, sql_name, size, category }
    }

    pub fn sql_name(self) -> &'static str {
        self.facts().sql_name
    }

    /// What PostgreSQL has no type for is shown as text.
    fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Boolean => Self::Bool,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytea,
            Int8 | Int16 | UInt8 => Self::Int2,
            Int32 | UInt16 => Self::Int4,
            Int64 | UInt32 | UInt64 => Self::Int8,
            Float16 | Float32 => Self::Float4,
            Float64 => Self::Float8,
            Decimal128(..) => Self::Numeric,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(_, None) => Self::Timestamp,
            Timestamp(_, Some(_)) => Self::Timestamptz,
            Duration(_) | Interval(_) => Self::Interval,
            Dictionary(_, values) => Self::of(values),
            _ => Self::Text,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PgType {
    pub scalar: Scalar,
    pub is_array: bool,
}

impl From<Scalar> for PgType {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, is_array: false }
    }
}

impl PgType {
    pub fn all() -> impl Iterator<Item = Self> {
        Scalar::ALL.into_iter().flat_map(|scalar| [false, true].map(|is_array| Self { scalar, is_array }))
    }

    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                Self { scalar: Scalar::of(item.data_type()), is_array: true }
            }
            other => Scalar::of(other).into(),
        }
    }

    /// The type that a cast names, whatever its length or precision.
    pub fn written(data_type: &ast::DataType) -> Option<Self> {
        let text = data_type.to_string().to_lowercase();
        let bare = text.replace(|sign: char| sign.is_ascii_digit() && text.contains('(') || "(),[]".contains(sign), "");
        let scalar = match bare.trim() {
            "int" => Scalar::Int4,
            "float" | "double" => Scalar::Float8,
            "decimal" => Scalar::Numeric,
            "varchar" | "character varying" => Scalar::Text,
            name => Scalar::ALL.into_iter().find(|it| [it.facts().name, it.sql_name()].contains(&name))?,
        };
        Some(Self { scalar, is_array: matches!(data_type, ast::DataType::Array(_)) })
    }

    /// Whether a client has left a parameter's type to the query.
    pub fn is_unknown(oid: u32) -> bool {
        oid == 0 || oid == UNKNOWN_OID
    }

    pub fn of_parameter(oid: u32) -> Result<Self> {
        let own = Scalar::ALL.map(|scalar| (scalar, (scalar.facts().oid, scalar.facts().array_oid)));
        let others = OTHER_TEXT_OIDS.map(|oids| (Scalar::Text, oids));
        let mut known = own.into_iter().chain(others).chain([(Scalar::Int4, OID_OIDS)]);
        match known.find(|(_, (single, array))| [*single, *array].contains(&oid)) {
            Some((scalar, (_, array))) => Ok(Self { scalar, is_array: oid == array }),
            None if Self::is_unknown(oid) => Ok(Scalar::Text.into()),
            None => plan_err!("the lake has no type with the OID {oid}: bind the value as text"),
        }
    }

    pub fn oid(self) -> u32 {
        if self.is_array { self.scalar.facts().array_oid } else { self.scalar.facts().oid }
    }

    pub fn size(self) -> i16 {
        if self.is_array { -1 } else { self.scalar.facts().size }
    }

    pub fn sql_name(self) -> String {
        format!("{}{}", self.scalar.sql_name(), if self.is_array { "[]" } else { "" })
    }
}

/// A `numeric`'s digits and scale, as `atttypmod` packs them.
pub fn type_modifier(data_type: &DataType) -> i32 {
    match data_type {
        DataType::Decimal128(digits, scale @ 0..) => (i32::from(*digits) << 16 | i32::from(*scale)) + 4,
        _ => -1,
    }
}
