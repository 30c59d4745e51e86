//! Secured connections to the stores, and backups.
