//! Accounts, roles and limits, across nodes.
