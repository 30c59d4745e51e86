//! Reaching the stores with credentials, and backing up the embedded ones.

mod backup;
mod credentials;
