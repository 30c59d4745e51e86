//! Reaching the stores with credentials.

mod credentials;
