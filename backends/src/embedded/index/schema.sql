-- Times are microseconds since 1970. A `padding` column is zeros that make the next column erasable.

CREATE TABLE pastes (
    key           TEXT PRIMARY KEY,
    id            INTEGER NOT NULL,
    owner         TEXT,
    syntax        TEXT,
    visibility    TEXT NOT NULL,
    burn          INTEGER NOT NULL,
    listed        INTEGER NOT NULL,
    size          INTEGER NOT NULL,
    checksum      BLOB NOT NULL,
    created_at    INTEGER NOT NULL,
    expires_at    INTEGER,
    log_partition INTEGER NOT NULL,
    log_offset    INTEGER NOT NULL,
    long_key      TEXT,
    encrypted     INTEGER,
    files_size    INTEGER,
    revision_of   TEXT,
    revision      INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX public_pastes ON pastes (created_at, key) WHERE listed;
CREATE INDEX owned_pastes ON pastes (owner, created_at, key) WHERE owner IS NOT NULL;

-- Apart from `pastes` and in the order of `id`, so that one pack's places fill a few pages, and do not change one each.
CREATE TABLE places (
    id          INTEGER PRIMARY KEY,
    pack        INTEGER NOT NULL,
    pack_offset INTEGER NOT NULL
) STRICT;

CREATE TABLE titles (
    key     TEXT NOT NULL PRIMARY KEY,
    padding BLOB NOT NULL,
    title   TEXT NOT NULL
) STRICT;

CREATE TABLE heads (
    key  TEXT PRIMARY KEY,
    head TEXT NOT NULL
) STRICT;

-- A paste that was erased without having been removed has no nonce.
CREATE TABLE removals (
    key   TEXT PRIMARY KEY,
    nonce INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE accesses (
    key         TEXT PRIMARY KEY,
    accessed_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE erasures (
    due               INTEGER NOT NULL,
    key               TEXT NOT NULL,
    log_partition     INTEGER NOT NULL,
    log_offset        INTEGER NOT NULL,
    orphan_created_at INTEGER,
    first_revision    INTEGER,
    PRIMARY KEY (due, key)
) STRICT, WITHOUT ROWID;

-- `shelf` is the stored name of the column that holds a document's collection, and `lapses_at` is when its ttl ends.
CREATE TABLE documents (
    shelf     TEXT NOT NULL,
    name      TEXT NOT NULL,
    lapses_at INTEGER,
    padding   BLOB NOT NULL,
    document  TEXT NOT NULL,
    PRIMARY KEY (shelf, name)
) STRICT;
CREATE INDEX lapsing_documents ON documents (lapses_at) WHERE lapses_at IS NOT NULL;
