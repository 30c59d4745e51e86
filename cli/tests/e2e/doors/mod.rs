//! Other people's clients, unchanged: SDKs and Kafka producers on the way in, and PostgreSQL's on the way out.

mod postgres;
mod sdks;
mod sources;
mod views;
