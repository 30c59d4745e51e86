-- One row. It outlives every trim, so that no offset is used twice and times hold through a small step of the clock.
CREATE TABLE head (
    incarnation TEXT NOT NULL,
    next_offset INTEGER NOT NULL,
    appended_at INTEGER NOT NULL
) STRICT;
INSERT INTO head VALUES (lower(hex(randomblob(12))), 0, 0);

-- Records that were appended together: each is a 32-bit little-endian length, then that many bytes.
-- `padding` is zeros that make them erasable.
CREATE TABLE chunks (
    last_offset  INTEGER PRIMARY KEY,
    first_offset INTEGER NOT NULL,
    appended_at  INTEGER NOT NULL,
    padding      BLOB NOT NULL,
    payloads     BLOB NOT NULL
) STRICT;

CREATE TABLE progress (
    consumer_group TEXT PRIMARY KEY,
    next_offset    INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
