//! Dead letters go to the table `rejected`: each item that a node or a flow could not use, and each range of offsets
//! that a flow never saw.

mod queries;
mod upgrade;
mod writer;

pub use self::queries::{count_rejects, recent_rejects};
pub(crate) use self::writer::open_table;
pub use self::writer::{DeadLetterWriter, ReplayRejects};

const FLOW: &str = "flow";
const PAYLOAD: &str = "payload";
