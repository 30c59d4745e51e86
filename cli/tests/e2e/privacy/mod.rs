//! Who can learn what, and what is left of a user who is forgotten.

mod analysts;
mod folder;
mod forgetting;
