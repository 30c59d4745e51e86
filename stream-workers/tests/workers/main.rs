//! The workers in one process, on the embedded stores. Crashes and the cluster are in the end-to-end tests.

mod analyst;
mod applying;
mod backpressure;
mod controlling;
mod deduplicating;
mod faulty_blobs;
mod fencing;
mod fixture;
mod forgetting;
mod lake;
mod outages;
mod packing;
mod postgres;
mod querying;
mod reconciling;
mod rejecting;
mod sweeping;
