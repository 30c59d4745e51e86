//! The workers in one process, on the embedded stores. Crashes and the cluster are in the end-to-end tests.

mod analyst;
mod applying;
mod back_pressure;
mod controlling;
mod deduplicating;
mod faulty_blobs;
mod fencing;
mod forgetting;
mod lake;
mod outages;
mod postgres;
mod querying;
mod reconciling;
mod rejecting;
mod rig;
mod sweeping;
