//! Short-lived documents in the index, by which API nodes report to `spillway status`.

pub mod traffic;
pub mod untrusted_proxy;
