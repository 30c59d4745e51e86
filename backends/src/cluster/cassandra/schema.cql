-- Times are microseconds since 1970.
--
-- Where `gc_grace_seconds` is 0, reads neither count nor trip over tombstones. The price is that a deleted row may come
-- back from a replica that missed the delete, and in those tables a spare row is harmless.
--
-- `speculative_retry` is how long a read waits for a silent replica before it asks another. The default is a percentile
-- of recent reads, which starts at half the read timeout and climbs with every read that stalls.

-- A row's write timestamp is its `created_at`, and a later one once it has a place in a pack.
CREATE TABLE IF NOT EXISTS pastes (
    key text PRIMARY KEY, id bigint, owner text, title text, syntax text, visibility text, burn boolean, size bigint,
    checksum blob, created_at bigint, expires_at bigint, log_partition int, log_offset bigint, long_key text,
    pack bigint, pack_offset int, encrypted boolean, files_size bigint, revision_of text, revision bigint
) WITH speculative_retry = '100ms';

-- Written only by compare-and-set. A paste is removed if it has a nonce. Its head is in the same row, so that no edit
-- can follow the removal, and a read needs no further request.
CREATE TABLE IF NOT EXISTS removals (key text PRIMARY KEY, nonce bigint, head text) WITH speculative_retry = '100ms';

-- A row's write timestamp is its `accessed_at`, so the latest wins.
CREATE TABLE IF NOT EXISTS accesses (key text PRIMARY KEY, accessed_at bigint) WITH speculative_retry = '100ms';

CREATE TABLE IF NOT EXISTS lists (
    series text, hour bigint, created_at bigint, key text,
    PRIMARY KEY ((series, hour), created_at, key)
) WITH CLUSTERING ORDER BY (created_at DESC, key DESC) AND gc_grace_seconds = 0 AND speculative_retry = '100ms';

CREATE TABLE IF NOT EXISTS erasures (
    hour bigint, shard smallint, due bigint, key text, log_partition int, log_offset bigint, orphan_created_at bigint,
    first_revision boolean,
    PRIMARY KEY ((hour, shard), due, key)
) WITH gc_grace_seconds = 0 AND speculative_retry = '100ms';

-- The hours in which a list, or the queue of erasures, has entries.
CREATE TABLE IF NOT EXISTS hours (
    series text, hour bigint, live boolean,
    PRIMARY KEY (series, hour)
) WITH gc_grace_seconds = 0 AND speculative_retry = '100ms';

-- A deleted document is an empty one, and only an erased user's row goes. A short grace lets expired documents go soon.
-- `shelf` is the stored name of the column that holds a document's collection, here and in `salts`.
CREATE TABLE IF NOT EXISTS documents (
    shelf text, shard smallint, name text, document text, writers frozen<list<bigint>>,
    PRIMARY KEY ((shelf, shard), name)
) WITH gc_grace_seconds = 10800 AND speculative_retry = '100ms';

-- The collection of visitors' salts, apart so that a backup can leave it out.
CREATE TABLE IF NOT EXISTS salts (
    shelf text, shard smallint, name text, document text, writers frozen<list<bigint>>,
    PRIMARY KEY ((shelf, shard), name)
) WITH gc_grace_seconds = 0 AND speculative_retry = '100ms';

-- Its one row is written once every table exists.
CREATE TABLE IF NOT EXISTS format (name text PRIMARY KEY, version int) WITH speculative_retry = '100ms'
