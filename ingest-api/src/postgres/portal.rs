//! A prepared statement; and a portal, which is a statement with its parameters, and then its rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use pgwire::messages::Message;
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};
use pgwire::messages::extendedquery::Bind;
use spillway_domain::services::sql::Parameter;
use spillway_domain::services::sql_wire::{TEXT_OID, WireColumn, is_binary};

use super::command::Command;
use super::error::{PROTOCOL_VIOLATION, SqlError, SqlResult};

pub struct Statement {
    pub command: Arc<Command>,
    /// 0 where the client has left a type to the query, until it has asked for a description.
    pub parameter_oids: Vec<u32>,
    /// What the client was told, and will read the rows as.
    pub described: Option<Vec<WireColumn>>,
}

impl Statement {
    pub fn new(command: Command, mut parameter_oids: Vec<u32>) -> Self {
        if let Command::Query(_, highest) = command {
            parameter_oids.resize(parameter_oids.len().max(highest), 0);
        }
        Self { command: command.into(), parameter_oids, described: None }
    }

    /// Each parameter with its value, or null past the end of `values`.
    pub fn parameters(&self, values: &[Option<Bytes>], binary: &[bool]) -> BTreeMap<String, Parameter> {
        let parameter = |(place, &type_oid): (usize, &u32)| {
            // A copy, since a slice would keep the connection's whole buffer.
            let value = values.get(place).and_then(Option::as_deref).map(Bytes::copy_from_slice);
            ((place + 1).to_string(), Parameter::Wire { type_oid, is_binary: is_binary(binary, place), value })
        };
        self.parameter_oids.iter().enumerate().map(parameter).collect()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let text = match &*self.command {
            Command::Query(text, _) | Command::Show(text) | Command::Deallocate(Some(text)) => text.len(),
            Command::Set { name, value, .. } => name.len() + value.as_ref().map_or(0, String::len),
            _ => 0,
        };
        text + self.parameter_oids.len() * size_of::<Parameter>()
    }
}

pub struct Portal {
    pub command: Arc<Command>,
    pub parameters: BTreeMap<String, Parameter>,
    pub binary: Vec<bool>,
    pub described: Option<Vec<WireColumn>>,
    /// About how much memory it takes, apart from its rows.
    pub bytes: usize,
    /// Once it has run.
    pub rows: Option<Rows>,
}

impl Portal {
    pub fn unbound(command: Command) -> Self {
        let (parameters, binary, described, bytes, rows) = Default::default();
        Self { command: command.into(), parameters, binary, described, bytes, rows }
    }

    pub fn bind(statement: &Statement, bind: &Bind) -> SqlResult<Self> {
        let (given, needed) = (bind.parameters.len(), statement.parameter_oids.len());
        if given != needed {
            return Err(SqlError::new(
                PROTOCOL_VIOLATION,
                format!("the statement takes {needed} parameters, not {given}"),
            ));
        }
        let are_binary = |codes: &[i16]| Vec::from_iter(codes.iter().map(|code| *code == 1));
        Ok(Self {
            command: statement.command.clone(),
            parameters: statement.parameters(&bind.parameters, &are_binary(&bind.parameter_format_codes)),
            binary: are_binary(&bind.result_column_format_codes),
            described: statement.described.clone(),
            bytes: statement.bytes() + bind.message_length(),
            rows: None,
        })
    }
}

pub struct Rows {
    pub columns: Vec<WireColumn>,
    /// The `DataRow` messages that have yet to be sent.
    pub unsent: Bytes,
}

impl Rows {
    pub fn of_setting(name: &str, value: &str) -> Self {
        let (mut fields, mut row) = (BytesMut::new(), BytesMut::new());
        fields.put_i32(value.len() as i32);
        fields.put_slice(value.as_bytes());
        DataRow::new(fields, 1).encode(&mut row).expect("a setting is short");
        Self { columns: setting_columns(name), unsent: row.freeze() }
    }

    /// Takes up to `most` rows, and says how many they are.
    pub fn take(&mut self, most: usize) -> (Bytes, usize) {
        let (mut end, mut count) = (0, 0);
        while end < self.unsent.len() && count < most {
            (end, count) = (end + 1 + (&self.unsent[end + 1..]).get_u32() as usize, count + 1);
        }
        (self.unsent.split_to(end), count)
    }
}

pub fn setting_columns(name: &str) -> Vec<WireColumn> {
    vec![WireColumn { name: name.into(), type_oid: TEXT_OID, type_size: -1, type_modifier: -1 }]
}

pub fn row_description(columns: &[WireColumn], binary: &[bool]) -> RowDescription {
    let field = |(place, column): (usize, &WireColumn)| {
        let WireColumn { name, type_oid, type_size, type_modifier } = column.clone();
        FieldDescription::new(name, 0, 0, type_oid, type_size, type_modifier, is_binary(binary, place).into())
    };
    RowDescription::new(columns.iter().enumerate().map(field).collect())
}
