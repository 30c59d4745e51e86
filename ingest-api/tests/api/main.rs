//! The API as its users meet it: over loopback HTTP, on the embedded stores.

mod abuse;
mod api_keys;
mod app;
mod avro;
mod backpressure;
mod batches;
mod clients;
mod fake_lake;
mod faults;
mod idempotency;
mod limits;
mod lists;
mod nodes;
mod otlp;
mod pages;
mod posted_events;
mod posted_logs;
mod reading;
mod removing;
mod roles;
mod secrets;
mod segment;
mod served_events;
mod sessions;
mod statistics_and_sql;
mod uploading;
