//! Answers the messages of a client that has logged in: simple queries, and the steps of extended ones.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures::future::OptionFuture;
use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    BindComplete, CloseComplete, Parse, ParseComplete, PortalSuspended, TARGET_TYPE_BYTE_STATEMENT as STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ErrorResponse, NoticeResponse, ReadyForQuery};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};
use spillway_domain::services::sql::{Parameter, Query, QueryError, QueryService};
use spillway_domain::services::sql_wire::{Login, WireColumn, WireDescription};
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::cancel::CancelKey;
use super::command::{self, Command};
use super::connection::{Connection, Phase, READ_ROWS_WITHIN};
use super::error::{
    CANCELLED, IDLE_TOO_LONG, NO_PORTAL, NOT_SUPPORTED, PROTOCOL_VIOLATION, SHUTTING_DOWN, SYNTAX_ERROR, SqlError,
    SqlResult,
};
use super::handshake::Credentials;
use super::portal::{Portal, Rows, Statement, row_description, setting_columns};
use super::server::PostgresServer;
use super::state::State;
use crate::backpressure::{Class, with_guard};
use crate::http::quote;

pub struct Session<'a> {
    server: &'a PostgresServer,
    connection: Connection,
    credentials: Credentials,
    state: State,
    key: CancelKey,
    cancelled: Arc<Notify>,
}

/// Why a message got no proper answer.
enum Failure {
    /// The client is told, and the session goes on.
    Refused(SqlError),
    Broken(io::Error),
}

impl From<SqlError> for Failure {
    fn from(error: SqlError) -> Self {
        Self::Refused(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

impl<'a> Session<'a> {
    pub fn new(server: &'a PostgresServer, connection: Connection, credentials: Credentials) -> Self {
        let (key, cancelled) = server.cancellations.register();
        Self { server, connection, credentials, state: State::default(), key, cancelled }
    }

    pub async fn run(mut self, stop: &CancellationToken) -> io::Result<()> {
        self.greet().await?;
        // After an error in an extended query, the protocol has the rest skipped until its `Sync`.
        let mut is_skipping = false;
        while let Some(request) = self.next_request(stop).await? {
            let ends_round = matches!(request, Request::Sync(_) | Request::Query(_));
            let outcome = match request {
                Request::Terminate(_) => break,
                Request::Sync(_) => Ok(()),
                _ if is_skipping => continue,
                request => self.answer(request).await,
            };
            match outcome {
                Ok(()) => self.connection.flush_if_full().await?,
                Err(Failure::Broken(error)) => return Err(error),
                Err(Failure::Refused(error)) => {
                    self.state.note_failure();
                    self.connection.send(ErrorResponse::new(error.fields("ERROR")));
                    self.connection.flush().await?;
                    is_skipping = true;
                }
            }
            if ends_round {
                is_skipping = false;
                self.say_ready().await?;
            }
        }
        Ok(())
    }

    async fn greet(&mut self) -> io::Result<()> {
        for refusal in self.state.start_with(&self.credentials.parameters) {
            self.connection.send(NoticeResponse::new(refusal.fields("WARNING")));
        }
        self.state
            .variables
            .reported()
            .for_each(|(name, value)| self.connection.send(ParameterStatus::new(name, value)));
        self.connection.send(BackendKeyData::new(self.key.0, SecretKey::I32(self.key.1)));
        self.say_ready().await
    }

    async fn say_ready(&mut self) -> io::Result<()> {
        self.state.end_round();
        self.connection.send(ReadyForQuery::new(self.state.status()));
        self.connection.flush().await
    }

    /// `None` once the session is over.
    async fn next_request(&mut self, stop: &CancellationToken) -> io::Result<Option<Request>> {
        let holds_rows =
            self.state.portals.values().flat_map(|portal| &portal.rows).any(|rows| !rows.unsent.is_empty());
        let ending = tokio::select! {
            biased;
            request = self.connection.receive(Phase::LoggedIn) => return request,
            () = stop.cancelled() => SqlError::new(SHUTTING_DOWN, "the node is stopping: connect again"),
            () = sleep(READ_ROWS_WITHIN), if holds_rows => SqlError::new(IDLE_TOO_LONG, "a result was left unread for 10 minutes"),
        };
        self.connection.end_with(&ending).await.map(|()| None)
    }

    async fn answer(&mut self, request: Request) -> Result<(), Failure> {
        match request {
            Request::Query(query) => self.simple_query(query.query).await?,
            Request::Parse(parse) => self.prepare(parse).await?,
            Request::Bind(bind) => {
                let portal =
                    Portal::bind(self.state.statement(bind.statement_name.as_deref().unwrap_or_default())?, &bind)?;
                self.state.add_portal(bind.portal_name.unwrap_or_default(), portal)?;
                self.connection.send(BindComplete::new());
            }
            Request::Describe(describe) if describe.target_type == STATEMENT => {
                self.describe_statement(&describe.name.unwrap_or_default()).await?
            }
            Request::Describe(describe) => {
                let (name, mut portal) = self.take_portal(describe.name)?;
                self.fetch_rows(&mut portal).await?;
                self.send_columns(portal.rows.as_ref().map(|rows| &rows.columns[..]), &portal.binary);
                self.state.portals.insert(name, portal);
            }
            Request::Execute(execute) => {
                let (name, mut portal) = self.take_portal(execute.name)?;
                let most = usize::try_from(execute.max_rows).ok().filter(|most| *most > 0);
                self.execute(&mut portal, most.unwrap_or(usize::MAX)).await?;
                self.state.portals.insert(name, portal);
            }
            Request::Close(close) => {
                match (close.target_type, &close.name.unwrap_or_default()) {
                    (STATEMENT, name) => drop(self.state.statements.remove(name)),
                    (_, name) => drop(self.state.portals.remove(name)),
                }
                self.connection.send(CloseComplete::new());
            }
            Request::Flush(_) => self.connection.flush().await?,
            _ => return Err(SqlError::new(PROTOCOL_VIOLATION, "this message has no place here").into()),
        }
        Ok(())
    }

    async fn simple_query(&mut self, text: String) -> Result<(), Failure> {
        for command in self.split(text).await? {
            let mut portal = Portal::unbound(command);
            self.fetch_rows(&mut portal).await?;
            portal.rows.iter().for_each(|rows| self.connection.send(row_description(&rows.columns, &[])));
            self.execute(&mut portal, usize::MAX).await?;
            self.connection.flush_if_full().await?;
        }
        Ok(())
    }

    async fn prepare(&mut self, Parse { name, query, type_oids, .. }: Parse) -> SqlResult {
        let Ok([command]) = <[_; 1]>::try_from(self.split(query).await?) else {
            return Err(SqlError::new(SYNTAX_ERROR, "a prepared statement is one statement"));
        };
        self.state.add_statement(name.unwrap_or_default(), Statement::new(command, type_oids))?;
        self.connection.send(ParseComplete::new());
        Ok(())
    }

    /// At least one command.
    async fn split(&self, text: String) -> SqlResult<Vec<Command>> {
        let commands = self.server.offloads.of(Class::LogsAndSql).run(move || Ok(command::split(&text))).await??;
        Ok(if commands.is_empty() { vec![Command::Empty] } else { commands })
    }

    async fn describe_statement(&mut self, name: &str) -> Result<(), Failure> {
        let statement = self.state.statement(name)?;
        let (command, nulls) = (statement.command.clone(), statement.parameters(&[], &[]));
        let (found_oids, columns) = match &*command {
            Command::Query(sql, _) => {
                let WireDescription { parameter_oids, columns } =
                    self.ask(sql, nulls, |lake, query| lake.describe(query)).await?;
                (parameter_oids, Some(columns))
            }
            Command::Show(name) => (Vec::new(), Some(setting_columns(name))),
            _ => (Vec::new(), None),
        };
        let statement = self.state.statement(name)?;
        let untyped = statement.parameter_oids.iter_mut().zip(found_oids).filter(|(declared, _)| **declared == 0);
        untyped.for_each(|(declared, found)| *declared = found);
        statement.described.clone_from(&columns);
        self.connection.send(ParameterDescription::new(statement.parameter_oids.clone()));
        self.send_columns(columns.as_deref(), &[]);
        Ok(())
    }

    fn send_columns(&mut self, columns: Option<&[WireColumn]>, binary: &[bool]) {
        match columns {
            Some(columns) => self.connection.send(row_description(columns, binary)),
            None => self.connection.send(NoData::new()),
        }
    }

    fn take_portal(&mut self, name: Option<String>) -> SqlResult<(String, Portal)> {
        let name = name.unwrap_or_default();
        self.state
            .portals
            .remove_entry(&name)
            .ok_or_else(|| SqlError::new(NO_PORTAL, format!("there is no portal {}", quote(&name))))
    }

    async fn execute(&mut self, portal: &mut Portal, most_rows: usize) -> Result<(), Failure> {
        self.fetch_rows(portal).await?;
        match (&mut portal.rows, &*portal.command) {
            (Some(rows), command) => {
                let (bytes, count) = rows.take(most_rows);
                self.connection.send_bytes(bytes).await?;
                if !rows.unsent.is_empty() {
                    self.connection.send(PortalSuspended::new());
                    return Ok(());
                }
                // Even an empty slice keeps the whole result in the node's budget.
                rows.unsent = Default::default();
                let tag = if matches!(command, Command::Show(_)) { "SHOW".into() } else { format!("SELECT {count}") };
                self.connection.send(CommandComplete::new(tag));
            }
            (None, Command::Empty) => self.connection.send(EmptyQueryResponse::new()),
            (None, command) => self.connection.send(CommandComplete::new(self.state.apply(command)?.into())),
        }
        Ok(())
    }

    /// Runs a portal's query, unless it has run. A result is whole before its first row is sent, as over HTTP.
    async fn fetch_rows(&mut self, portal: &mut Portal) -> Result<(), Failure> {
        self.state.check_may_run(&portal.command)?;
        match &*portal.command {
            _ if portal.rows.is_some() => {}
            Command::Show(name) => portal.rows = Some(Rows::of_setting(name, &self.state.setting(name)?)),
            Command::Query(sql, _) => {
                let (parameters, binary) = (std::mem::take(&mut portal.parameters), portal.binary.clone());
                let result = self.ask(sql, parameters, |lake, query| lake.wire_result(query, binary)).await?;
                let types_of = |columns: &[WireColumn]| Vec::from_iter(columns.iter().map(|column| column.type_oid));
                if portal.described.as_deref().is_some_and(|told| types_of(told) != types_of(&result.columns)) {
                    // Drivers know these words, and prepare the statement again.
                    return Err(SqlError::new(NOT_SUPPORTED, "cached plan must not change result type").into());
                }
                self.state.pin().into_iter().for_each(|pin| pin.clone_from(&result.pin));
                let client = self.credentials.client.clone();
                let held = self
                    .server
                    .budget
                    .reserve_as(Class::LogsAndSql, client, result.rows.len())
                    .map_err(SqlError::from)?;
                portal.rows = Some(Rows { columns: result.columns, unsent: with_guard(result.rows, held) });
            }
            _ => {}
        }
        Ok(())
    }

    /// Has the lake answer, within the analyst's rights and limits. Dropping a query ends its process.
    async fn ask<T, F: Future<Output = Result<T, QueryError>>>(
        &mut self,
        sql: &str,
        parameters: BTreeMap<String, Parameter>,
        ask: impl FnOnce(&'a dyn QueryService, Query) -> F,
    ) -> Result<T, Failure> {
        let (server, credentials) = (self.server, &self.credentials);
        let login =
            Login { user: credentials.user.clone(), process_id: self.key.0, settings: self.state.variables.all() };
        let query = Query {
            sql: sql.into(),
            parameters,
            pin: self.state.pin().cloned(),
            login: Some(login),
            ..Query::default()
        };
        let asking = async {
            let analyst = server.runner.admit_caller(Some(credentials.caller(server).await?))?;
            SqlResult::Ok(server.runner.run(analyst, query, ask).await?)
        };
        let timeout = OptionFuture::from(self.state.variables.statement_timeout().map(sleep));
        tokio::select! {
            answer = asking => Ok(answer?),
            () = self.cancelled.notified() => Err(SqlError::new(CANCELLED, "the query was cancelled, as its client asked").into()),
            Some(()) = timeout => Err(SqlError::new(CANCELLED, "the query took longer than `statement_timeout`").into()),
            () = self.connection.closed() => Err(io::Error::from(io::ErrorKind::ConnectionAborted).into()),
        }
    }
}
