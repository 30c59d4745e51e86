//! Our own client, and other pastebins' real ones.
