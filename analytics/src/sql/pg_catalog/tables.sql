-- PostgreSQL's catalog, with the columns that its clients ask for. A name with no schema is in `pg_catalog`.
-- A TABLE never has a row. The OIDs are PostgreSQL's own: 11 is `pg_catalog`, 2200 `public`, and 10 the owner.

CREATE VIEW pg_namespace AS
SELECT oid, nspname, 10 AS nspowner, NULL::TEXT[] AS nspacl
FROM (VALUES (11, 'pg_catalog'), (2200, 'public'), (13000, 'information_schema')) AS t (oid, nspname);

CREATE VIEW pg_class AS
SELECT oid, name AS relname, 2200 AS relnamespace, 0 AS reltype, 0 AS reloftype, 10 AS relowner, 0 AS relam,
    0 AS relfilenode, 0 AS reltablespace, 0 AS relpages, CAST(-1 AS REAL) AS reltuples, 0 AS relallvisible,
    0 AS reltoastrelid, false AS relhasindex, false AS relisshared, 'p' AS relpersistence,
    CASE WHEN is_view THEN 'v' ELSE 'r' END AS relkind, column_count AS relnatts, 0 AS relchecks, false AS relhasrules,
    false AS relhastriggers, false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity,
    true AS relispopulated, 'd' AS relreplident, false AS relispartition, NULL::TEXT[] AS relacl,
    NULL::TEXT[] AS reloptions, NULL::TEXT AS relpartbound
FROM pg_catalog.lake_relations;

CREATE VIEW pg_attribute AS
SELECT relation_oid AS attrelid, c.name AS attname, type_oid AS atttypid, -1 AS attstattarget, t.size AS attlen,
    CAST(place AS SMALLINT) AS attnum, CASE WHEN t.category = 'A' THEN 1 ELSE 0 END AS attndims, modifier AS atttypmod,
    'p' AS attstorage, '' AS attcompression, false AS attnotnull, false AS atthasdef, false AS atthasmissing,
    '' AS attidentity, '' AS attgenerated, false AS attisdropped, true AS attislocal, 0 AS attinhcount,
    0 AS attcollation, NULL::TEXT[] AS attacl, NULL::TEXT[] AS attoptions, NULL::TEXT[] AS attfdwoptions
FROM pg_catalog.lake_columns c JOIN pg_catalog.lake_types t ON t.oid = c.type_oid;

CREATE VIEW pg_type AS
SELECT oid, name AS typname, 11 AS typnamespace, 10 AS typowner, size AS typlen, size BETWEEN 1 AND 8 AS typbyval,
    'b' AS typtype, category AS typcategory, false AS typispreferred, true AS typisdefined, ',' AS typdelim,
    0 AS typrelid, element_oid AS typelem, array_oid AS typarray,
    CASE WHEN category = 'A' THEN 'array_in' ELSE name || 'in' END AS typinput,
    CASE WHEN category = 'A' THEN 'array_recv' ELSE name || 'recv' END AS typreceive,
    CASE WHEN category = 'A' THEN 'array_send' ELSE name || 'send' END AS typsend, 'p' AS typstorage,
    false AS typnotnull, 0 AS typbasetype, -1 AS typtypmod, 0 AS typndims, 0 AS typcollation,
    NULL::TEXT AS typdefault, NULL::TEXT[] AS typacl
FROM pg_catalog.lake_types;

CREATE VIEW pg_database AS
SELECT 16383 AS oid, 'spillway' AS datname, 10 AS datdba, 6 AS encoding, 'c' AS datlocprovider, false AS datistemplate,
    true AS datallowconn, -1 AS datconnlimit, 0 AS dattablespace, 'C' AS datcollate, 'C' AS datctype,
    NULL::TEXT AS daticulocale, NULL::TEXT[] AS datacl;

CREATE VIEW pg_roles AS
SELECT 16382 AS oid, name AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole,
    false AS rolcreatedb, true AS rolcanlogin, false AS rolreplication, -1 AS rolconnlimit,
    NULL::TIMESTAMPTZ AS rolvaliduntil, false AS rolbypassrls
FROM pg_catalog.lake_login;

CREATE VIEW pg_user AS
SELECT name AS usename, 16382 AS usesysid, false AS usecreatedb, false AS usesuper FROM pg_catalog.lake_login;

CREATE VIEW pg_settings AS SELECT name, setting, NULL::TEXT AS unit FROM pg_catalog.lake_settings;

CREATE VIEW pg_tables AS
SELECT 'public' AS schemaname, name AS tablename, 'spillway' AS tableowner, NULL::TEXT AS tablespace,
    false AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity
FROM pg_catalog.lake_relations WHERE NOT is_view;

CREATE VIEW pg_views AS
SELECT 'public' AS schemaname, name AS viewname, 'spillway' AS viewowner, query AS definition
FROM pg_catalog.lake_relations WHERE is_view;

CREATE VIEW information_schema.schemata AS
SELECT 'spillway' AS catalog_name, nspname AS schema_name, 'spillway' AS schema_owner FROM pg_catalog.pg_namespace;

CREATE VIEW information_schema.tables AS
SELECT 'spillway' AS table_catalog, 'public' AS table_schema, name AS table_name,
    CASE WHEN is_view THEN 'VIEW' ELSE 'BASE TABLE' END AS table_type, 'NO' AS is_insertable_into, 'NO' AS is_typed
FROM pg_catalog.lake_relations;

CREATE VIEW information_schema.views AS
SELECT 'spillway' AS table_catalog, 'public' AS table_schema, name AS table_name, query AS view_definition,
    'NONE' AS check_option, 'NO' AS is_updatable, 'NO' AS is_insertable_into
FROM pg_catalog.lake_relations WHERE is_view;

CREATE VIEW information_schema.columns AS
SELECT 'spillway' AS table_catalog, 'public' AS table_schema, relation AS table_name, c.name AS column_name,
    place AS ordinal_position, NULL::TEXT AS column_default, 'YES' AS is_nullable,
    CASE WHEN category = 'A' THEN 'ARRAY' ELSE sql_name END AS data_type, NULL::INT AS character_maximum_length,
    NULL::INT AS character_octet_length,
    CASE t.name WHEN 'numeric' THEN modifier / 65536 WHEN 'float4' THEN 24 WHEN 'float8' THEN 53
        ELSE CASE category WHEN 'N' THEN 8 * size END END AS numeric_precision,
    CASE WHEN t.name = 'numeric' THEN 10 WHEN category = 'N' THEN 2 END AS numeric_precision_radix,
    CASE WHEN t.name = 'numeric' THEN modifier % 65536 - 4 WHEN t.name LIKE 'int_' THEN 0 END AS numeric_scale,
    CASE WHEN t.name = 'date' THEN 0 WHEN category IN ('D', 'T') THEN 6 END AS datetime_precision,
    NULL::TEXT AS character_set_name, NULL::TEXT AS collation_name, NULL::TEXT AS domain_name,
    'spillway' AS udt_catalog, 'pg_catalog' AS udt_schema, t.name AS udt_name, 'NO' AS is_identity,
    NULL::TEXT AS identity_generation, 'NEVER' AS is_generated, 'NO' AS is_updatable
FROM pg_catalog.lake_columns c JOIN pg_catalog.lake_types t ON t.oid = c.type_oid;

CREATE TABLE pg_am (oid INT, amname TEXT, amtype TEXT);
CREATE TABLE pg_attrdef (oid INT, adrelid INT, adnum SMALLINT, adbin TEXT);
CREATE TABLE pg_auth_members (roleid INT, member INT, grantor INT, admin_option BOOLEAN);
CREATE TABLE pg_collation (oid INT, collname TEXT, collnamespace INT);
CREATE TABLE pg_constraint (oid INT, conname TEXT, connamespace INT, contype TEXT, condeferrable BOOLEAN,
    condeferred BOOLEAN, convalidated BOOLEAN, conrelid INT, contypid INT, conindid INT, conparentid INT,
    confrelid INT, conkey SMALLINT[], confkey SMALLINT[]);
CREATE TABLE pg_depend (classid INT, objid INT, objsubid INT, refclassid INT, refobjid INT, refobjsubid INT, deptype TEXT);
CREATE TABLE pg_description (objoid INT, classoid INT, objsubid INT, description TEXT);
CREATE TABLE pg_enum (oid INT, enumtypid INT, enumsortorder REAL, enumlabel TEXT);
CREATE TABLE pg_extension (oid INT, extname TEXT, extnamespace INT, extversion TEXT);
CREATE TABLE pg_foreign_table (ftrelid INT, ftserver INT, ftoptions TEXT[]);
CREATE TABLE pg_index (indexrelid INT, indrelid INT, indnatts SMALLINT, indnkeyatts SMALLINT, indisunique BOOLEAN,
    indnullsnotdistinct BOOLEAN, indisprimary BOOLEAN, indisvalid BOOLEAN, indkey SMALLINT[], indoption SMALLINT[],
    indexprs TEXT, indpred TEXT);
CREATE TABLE pg_indexes (schemaname TEXT, tablename TEXT, indexname TEXT, indexdef TEXT);
CREATE TABLE pg_inherits (inhrelid INT, inhparent INT, inhseqno INT);
CREATE TABLE pg_matviews (schemaname TEXT, matviewname TEXT, definition TEXT);
CREATE TABLE pg_opclass (oid INT, opcname TEXT, opcdefault BOOLEAN);
CREATE TABLE pg_partitioned_table (partrelid INT);
CREATE TABLE pg_policy (oid INT, polname TEXT, polrelid INT);
CREATE TABLE pg_proc (oid INT, proname TEXT, pronamespace INT, prokind TEXT, prorettype INT);
CREATE TABLE pg_publication (oid INT, pubname TEXT);
CREATE TABLE pg_range (rngtypid INT, rngsubtype INT, rngmultitypid INT);
CREATE TABLE pg_rewrite (oid INT, rulename TEXT, ev_class INT);
CREATE TABLE pg_sequence (seqrelid INT, seqtypid INT);
CREATE TABLE pg_shdescription (objoid INT, classoid INT, description TEXT);
CREATE TABLE pg_stat_user_tables (relid INT, schemaname TEXT, relname TEXT, n_live_tup BIGINT);
CREATE TABLE pg_statistic_ext (oid INT, stxrelid INT, stxname TEXT);
CREATE TABLE pg_tablespace (oid INT, spcname TEXT);
CREATE TABLE pg_trigger (oid INT, tgrelid INT, tgname TEXT);
CREATE TABLE information_schema.constraint_column_usage (table_catalog TEXT, table_schema TEXT, table_name TEXT,
    column_name TEXT, constraint_catalog TEXT, constraint_schema TEXT, constraint_name TEXT);
CREATE TABLE information_schema.key_column_usage (constraint_catalog TEXT, constraint_schema TEXT, constraint_name TEXT,
    table_catalog TEXT, table_schema TEXT, table_name TEXT, column_name TEXT, ordinal_position INT);
CREATE TABLE information_schema.referential_constraints (constraint_catalog TEXT, constraint_schema TEXT,
    constraint_name TEXT, unique_constraint_schema TEXT, unique_constraint_name TEXT);
CREATE TABLE information_schema.routines (routine_schema TEXT, routine_name TEXT, routine_type TEXT);
CREATE TABLE information_schema.table_constraints (constraint_catalog TEXT, constraint_schema TEXT, constraint_name TEXT,
    table_catalog TEXT, table_schema TEXT, table_name TEXT, constraint_type TEXT);
