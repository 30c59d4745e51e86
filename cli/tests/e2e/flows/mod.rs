//! Posted events, logs and flows.
