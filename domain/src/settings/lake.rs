//! The lake and its upkeep.

use crate::time::Period;

sections! {
    Lake {
        commit_every: Period = Period::seconds(10),
    }
}
