//! The main job: a paste goes in, reads back at once, and is counted in the lake.

mod commands;
mod counting;
mod pasting;
mod priority;
