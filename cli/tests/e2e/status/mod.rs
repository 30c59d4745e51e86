//! What the operator sees is so. The trials in `faults` check the same of kills and outages.

mod config;
mod rollouts;
mod states;
mod traffic;
