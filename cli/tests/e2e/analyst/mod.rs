//! SQL, imports and the demo, and other tools on the same lake.
