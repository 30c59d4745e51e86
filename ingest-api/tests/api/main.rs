//! The API as its users meet it: over loopback HTTP, on the embedded stores.

mod abuse;
mod api_keys;
mod app;
mod avro;
mod back_pressure;
mod batches;
mod clients;
mod faults;
mod idempotency;
mod lake;
mod limits;
mod lists;
mod logins;
mod nodes;
mod pages;
mod posted_events;
mod posted_logs;
mod reading;
mod removing;
mod roles;
mod secrets;
mod served_events;
mod services;
mod uploading;
