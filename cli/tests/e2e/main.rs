//! Scenarios run against the real binary, on the embedded profile and on the services of `compose/stack`.

#[macro_use]
mod support;

mod accounts;
mod analyst;
mod backups;
mod clients;
mod connections;
mod doors;
mod faults;
mod fleet;
mod flows;
mod isolation;
mod lake;
mod main_path;
mod operations;
mod packages;
mod pages;
mod privacy;
mod releases;
mod status;
