//! What a session remembers between messages, and the commands that only change that.

use std::collections::{BTreeMap, HashMap};

use pgwire::messages::response::TransactionStatus;
use spillway_domain::services::sql::Pin;

use super::command::{Command, isolation_name};
use super::error::{
    FAILED_TRANSACTION, NAME_TAKEN, NO_SETTING, NO_STATEMENT, NO_TRANSACTION, OVER_LIMIT, SqlError, SqlResult,
};
use super::portal::{Portal, Statement};
use super::variables::Variables;
use crate::http::quote;

/// Prepared statements and portals together.
const MAX_PREPARED: usize = 1000;
const MAX_PREPARED_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct State {
    pub variables: Variables,
    /// Both by name. The empty name is the one that each new statement or portal takes over.
    pub statements: HashMap<String, Statement>,
    pub portals: HashMap<String, Portal>,
    transaction: Option<Transaction>,
}

/// Nothing is ever written, so a transaction only decides what its queries read.
struct Transaction {
    has_failed: bool,
    /// With repeatable reads, each table as the transaction first read it.
    pin: Option<Pin>,
    /// What a rollback goes back to.
    variables: Variables,
}

impl State {
    /// Takes the settings of a startup message. Returns why each that is refused is so: JDBC names its own time zone
    /// unasked, and must not be locked out by that.
    pub fn start_with(&mut self, parameters: &BTreeMap<String, String>) -> Vec<SqlError> {
        let options = parameters.get("options").into_iter().flat_map(|options| options.split_whitespace());
        let options =
            options.filter_map(|option| option.trim_start_matches("--").trim_start_matches("-c").split_once('='));
        let named = parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let set = |(name, value): (&str, &str)| self.variables.set(&name.to_lowercase(), Some(value), false).err();
        let refusals = named.chain(options).filter_map(set).filter(|refusal| refusal.code != NO_SETTING).collect();
        self.variables.end_login();
        refusals
    }

    pub fn status(&self) -> TransactionStatus {
        match self.transaction {
            None => TransactionStatus::Idle,
            Some(Transaction { has_failed: false, .. }) => TransactionStatus::Transaction,
            Some(_) => TransactionStatus::Error,
        }
    }

    pub fn pin(&mut self) -> Option<&mut Pin> {
        self.transaction.as_mut()?.pin.as_mut()
    }

    pub fn note_failure(&mut self) {
        self.transaction.iter_mut().for_each(|transaction| transaction.has_failed = true);
    }

    /// Outside a transaction, each round of messages is one of its own.
    pub fn end_round(&mut self) {
        if self.transaction.is_none() {
            self.end_transaction();
        }
    }

    fn end_transaction(&mut self) {
        self.transaction = None;
        self.portals.clear();
        self.variables.end_transaction();
    }

    pub fn check_may_run(&self, command: &Command) -> SqlResult {
        let ends_failure = matches!(command, Command::Commit | Command::Rollback | Command::RollbackToSavepoint);
        match self.status() {
            TransactionStatus::Error if !ends_failure => {
                Err(SqlError::new(FAILED_TRANSACTION, "the transaction has failed: ROLLBACK before anything else"))
            }
            _ => Ok(()),
        }
    }

    pub fn setting(&self, name: &str) -> SqlResult<String> {
        match (name, &self.transaction) {
            ("transaction_isolation", Some(transaction)) => Ok(isolation_name(transaction.pin.is_some()).into()),
            ("transaction_isolation", None) => self.variables.get("default_transaction_isolation"),
            _ => self.variables.get(name),
        }
    }

    pub fn statement(&mut self, name: &str) -> SqlResult<&mut Statement> {
        let unknown = || SqlError::new(NO_STATEMENT, format!("there is no prepared statement {}", quote(name)));
        self.statements.get_mut(name).ok_or_else(unknown)
    }

    pub fn add_statement(&mut self, name: String, statement: Statement) -> SqlResult {
        if !name.is_empty() && self.statements.contains_key(&name) {
            return Err(SqlError::new(NAME_TAKEN, format!("there is a prepared statement {} already", quote(&name))));
        }
        self.statements.remove(&name);
        self.check_room(name.len() + statement.bytes()).map(|()| _ = self.statements.insert(name, statement))
    }

    pub fn add_portal(&mut self, name: String, portal: Portal) -> SqlResult {
        self.portals.remove(&name);
        self.check_room(name.len() + portal.bytes).map(|()| _ = self.portals.insert(name, portal))
    }

    fn check_room(&self, more: usize) -> SqlResult {
        let statements = self.statements.iter().map(|(name, statement)| name.len() + statement.bytes());
        let bytes: usize = statements.chain(self.portals.iter().map(|(name, portal)| name.len() + portal.bytes)).sum();
        if self.statements.len() + self.portals.len() < MAX_PREPARED && bytes + more <= MAX_PREPARED_BYTES {
            return Ok(());
        }
        let rule =
            format!("a session has at most {MAX_PREPARED} statements and portals, of {} MiB", MAX_PREPARED_BYTES >> 20);
        Err(SqlError::new(OVER_LIMIT, rule))
    }

    /// Carries out a command that has no rows, and returns its tag.
    pub fn apply(&mut self, command: &Command) -> SqlResult<&'static str> {
        let outside = || SqlError::new(NO_TRANSACTION, "savepoints are for transactions: BEGIN first");
        Ok(match command {
            Command::Begin(is_repeatable) => {
                let is_repeatable =
                    is_repeatable.unwrap_or(self.setting("transaction_isolation")? == isolation_name(true));
                let (pin, variables) = (is_repeatable.then(Pin::default), self.variables.clone());
                self.transaction.get_or_insert(Transaction { has_failed: false, pin, variables });
                "BEGIN"
            }
            Command::Commit | Command::Rollback => {
                let has_committed = *command == Command::Commit && self.status() != TransactionStatus::Error;
                if let Some(undone) = self.transaction.take().filter(|_| !has_committed) {
                    self.variables = undone.variables;
                }
                self.end_transaction();
                if has_committed { "COMMIT" } else { "ROLLBACK" }
            }
            Command::Savepoint(tag) => self.transaction.as_ref().map(|_| *tag).ok_or_else(outside)?,
            Command::RollbackToSavepoint => {
                self.transaction.as_mut().ok_or_else(outside)?.has_failed = false;
                "ROLLBACK"
            }
            Command::SetRepeatable(is_repeatable) => {
                if let Some((transaction, is_repeatable)) = self.transaction.as_mut().zip(*is_repeatable) {
                    transaction.pin = is_repeatable.then(|| transaction.pin.take().unwrap_or_default());
                }
                "SET"
            }
            Command::Set { name, value, is_local } => {
                self.variables.set(name, value.as_deref(), *is_local).map(|()| "SET")?
            }
            Command::ResetAll => {
                self.variables.reset();
                "RESET"
            }
            Command::Deallocate(Some(name)) => {
                self.statement(name)?;
                self.statements.remove(name);
                "DEALLOCATE"
            }
            Command::Deallocate(None) => {
                self.statements.clear();
                "DEALLOCATE ALL"
            }
            Command::DiscardAll => {
                self.variables.reset();
                *self = Self { variables: self.variables.clone(), ..Self::default() };
                "DISCARD ALL"
            }
            Command::Nothing(tag) => tag,
            Command::Refused(refusal) => return Err(refusal.clone()),
            Command::Empty | Command::Query(..) | Command::Show(_) => unreachable!("the session answers these"),
        })
    }
}
