//! Outside files as tables.
