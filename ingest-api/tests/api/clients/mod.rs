//! The dialects of other tools, and what they upload and read.
