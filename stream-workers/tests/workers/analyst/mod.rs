//! SQL and imports.
