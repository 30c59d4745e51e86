-- One block for each correction. Every query must get PostgreSQL's answer: to itself, or to the query after `-- as`.
-- One with `-- refused:` must get an error with those words.
-- DataFusion alone must get at least one query of each block wrong. The tables are those of `tables.rs`.

-- the rule that skips files for min and max is off
SELECT min(id), max(id) FROM one_each
SELECT min(id), max(id) FROM one_each WHERE id IS NULL OR id > 0

-- intervals compare by their length
SELECT timestamp '2026-01-10' - timestamp '2026-01-01' > interval '1 day'
SELECT interval '25 hours' > interval '1 day', interval '1 month' = interval '30 days', interval '1 day' IN (interval '24 hours')
SELECT count(*) FROM a x JOIN b y ON y.t - x.t BETWEEN interval '0' AND interval '1 day'
SELECT count(*) FROM a WHERE t - timestamptz '2026-01-01' < '36 hours'

-- intervals sort and group by their length
SELECT v FROM (VALUES (interval '1 day'), (interval '25 hours'), (interval '1 month'), (interval '31 days')) x(v) ORDER BY v
SELECT count(DISTINCT v), min(v), max(v) FROM (VALUES (interval '1 day'), (interval '24 hours'), (interval '50 hours')) x(v)
SELECT v, count(*) FROM (VALUES (interval '1 day'), (interval '24 hours'), (NULL)) x(v) GROUP BY ROLLUP (v)
SELECT interval '1 day' UNION SELECT interval '24 hours'
SELECT least(p, NULL, q)::text, greatest(p, q)::text, least(q, p)::text FROM (VALUES (interval '1 month', interval '30 days'), (NULL, NULL)) x(p, q)

-- arithmetic on times
SELECT interval '1 hour' * 2.5, 3 * interval '1 month', interval '1 month' / 7, -(timestamp '2026-01-10' - timestamp '2026-01-01')
SELECT date '2026-01-31' + interval '1 month', date '2026-01-01' + interval '90 minutes', date '2026-01-01' - 1, 1 + date '2026-01-01'
SELECT date '2026-01-01' + time '10:30', time '10:30' - time '08:00', time '23:30' + interval '1 hour', timestamp '2026-01-01' + '1 day'
SELECT age(timestamp '2026-03-01', timestamp '2025-01-31 12:00')::text, age(date '2025-01-31', date '2026-03-01')::text
SELECT sum(t - timestamptz '2026-01-01'), avg(t - timestamptz '2026-01-01'), avg(g * interval '1 month') FROM a
SELECT age(current_date - 1)
SELECT -gap, gap * 2, gap > '1 day', t + gap FROM (SELECT t, t - day AS gap FROM b) x
SELECT day < v, day <= v, day > v, day >= v, day >= timestamp '2026-01-04', day < timestamp '2026-01-04 00:01' FROM a, (SELECT now() AS v) x WHERE day < '2026-06-01'
SELECT id FROM a WHERE t::date = '2026-01-01' OR t::date <= '1969-12-31' OR t::date IN ('2026-10-20', '2026-11-01')
SELECT id FROM a WHERE day > 20260101 -- refused: do not match

-- intervals are read and written as in PostgreSQL
SELECT interval '1 day 02:30:00', interval '-02:30', interval '2 hours ago', interval 'P1DT2H', '90 min'::interval, interval '1.5 days'
SELECT interval '2' hour, interval '1 week', interval '1.5 months', interval '61.9 seconds', interval '1 year -1 day', interval '10'
SELECT interval '1.33 months'::text, interval '1.5 weeks'::text, interval '1.1 years'::text, '1y 2.5m'::interval, '1 2:03'::interval
SELECT (interval '14 months -3 days 4 hours')::text, (interval '0')::text, (timestamp '2026-01-01' - timestamp '2026-01-03 12:00')::text

-- AT TIME ZONE gives that zone's time
SELECT (timestamptz '2026-10-20 20:00Z' AT TIME ZONE 'Asia/Tokyo')::timestamp
SELECT timestamptz '2026-10-20 20:00Z' AT TIME ZONE 'Asia/Tokyo' >= date '2026-10-21'
SELECT CASE WHEN id % 2 = 0 THEN t AT TIME ZONE 'Asia/Tokyo' ELSE t AT TIME ZONE 'America/New_York' END FROM a
SELECT t AT TIME ZONE 'Asia/Tokyo' FROM a UNION ALL SELECT t AT TIME ZONE 'Europe/London' FROM b
SELECT date_bin(interval '1 day', t AT TIME ZONE 'Asia/Tokyo', timestamp '2026-01-01'), timezone(z, t) FROM a
SELECT timestamp '2026-03-08 02:30' AT TIME ZONE 'America/New_York', timestamp '2026-11-01 01:30' AT TIME ZONE 'america/new_york'
SELECT t AT TIME ZONE 'CET', t AT TIME ZONE 'pst', t AT TIME ZONE '+05:30', t AT TIME ZONE 'UTC-9', t AT TIME ZONE interval '-03:00' FROM a
SELECT date_trunc('day', t, z), t AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Tokyo', (t AT TIME ZONE z)::time FROM a
SELECT now() AT TIME ZONE 'Asia/Tokyo' - now() AT TIME ZONE 'UTC', to_timestamp(0) AT TIME ZONE 'Asia/Tokyo'
SELECT t AT TIME ZONE 'Mars/Olympus' FROM a -- refused: is not a time zone

-- times are read from text as in PostgreSQL
SELECT timestamp '2026-01-01 10:00:00+09', timestamptz '2026-01-01T10:00:00+0530', timestamptz '2026-07-01 10:00 Europe/Berlin'
SELECT '2026-1-5'::date, '20260105'::date, '2026-01-05 23:00:00-05'::date, '2026-01-01 10:00:00.9999996'::timestamp
SELECT '2026-01-01 10:00:00.6'::timestamp(0), timestamp '9999-12-31 23:59:59', date '0001-01-01'::timestamp
SELECT coalesce(day, '2026-01-01'), coalesce(t, '2026-01-01'), coalesce(ok, 'f'), coalesce(t - day, '1 hour') FROM a
SELECT '2026-02-30'::date -- refused: is not a date

-- times reach from the year 1 to 9999
SELECT date_trunc('day', timestamptz '0001-01-01 12:00Z'), date_trunc('century', timestamp '9999-12-31')
SELECT date_trunc('hour', t), date_bin('15 minutes', t, timestamptz '2026-01-01 00:05Z'), t > '1000-01-01' FROM a
SELECT to_timestamp(253402300799.5), to_timestamp(-1.25)

-- extract gives the field, with its fraction
SELECT extract(minute FROM interval '2 hours 30 minutes'), extract(epoch FROM interval '61.9 seconds')
SELECT extract(hour FROM d), extract(day FROM d), extract(epoch FROM d) FROM (SELECT t - timestamptz '2026-01-01' AS d FROM a) x
SELECT extract(second FROM t), extract(hour FROM t) / 5, extract(isodow FROM t), extract(century FROM t), date_part('doy', t) FROM a
SELECT extract(month FROM interval '14 months'), extract(epoch FROM interval '1 year'), extract(minute FROM time '10:30:15')

-- to_char and to_date take PostgreSQL's patterns
SELECT to_char(timestamptz '2031-05-17 21:05:09.25Z', 'YYYY-MM')
SELECT to_char(t, 'Day, FMDD FMMonth YYYY "at" HH12:MI:SS.US PM TZ'), to_char(day, 'dy DY mon MON D DDD W WW Q IYYY-IW') FROM a
SELECT to_date('17.05.2031', 'DD.MM.YYYY'), to_timestamp('2031-05 9 PM', 'YYYY-MM HH12 AM'), to_date('3 Feb 2031', 'DD Mon YYYY')
SELECT to_char(timestamp '2031-05-17', 'DDth') -- refused: is not supported here

-- integers do not wrap
SELECT sum(v::numeric), sum(v) / 2, sum(v) > 0, sum(v)::text FROM (VALUES (9000000000000000000), (9000000000000000000)) x(v)
SELECT sum(v) FROM (VALUES (9000000000000000000), (9000000000000000000)) x(v) -- refused: out of range for BIGINT
SELECT v + 1::int FROM (VALUES (2147483647::int)) x(v) -- refused: out of range for INTEGER
SELECT v * v FROM (VALUES (9000000000)) x(v) -- refused: out of range for BIGINT
SELECT -v FROM (VALUES (-9223372036854775807 - 1)) x(v) -- refused: out of range for BIGINT
SELECT sum(v) OVER () > 0 FROM (VALUES (9000000000000000000), (9000000000000000000)) x(v)
SELECT sum(v) FROM (VALUES (9e37::numeric(38, 0)), (9e37::numeric(38, 0))) x(v) -- refused: too large for a NUMERIC

-- a fraction is a NUMERIC, and so is a sum of BIGINTs
SELECT 0.1 + 0.2 = 0.3, floor(0.29 * 100), 12345678901234567890.12 + 1, 1e3 / 7, 5.5 % 2, 9007199254740993 = 9007199254740992.0
SELECT sum(n) / count(*), sum(i) / count(*), sum(CASE WHEN ok THEN 1 ELSE 0 END) / count(*), avg(d), sum(d) / 7 FROM a
SELECT sum(nullif(i, n)) / 7, sum(nullif(n, i)) / 7, max(nullif(day, t)) FROM a
SELECT 2::numeric / 3, '1.25'::numeric * 2, 1.0 / 30000, 2.0 / 3 * (1.0 / 7) * (5 / 9.0), row_number() OVER () / 2
SELECT v / 2 FROM (VALUES (1), (2.5), (NULL)) x(v)
SELECT 1e-25::numeric > 0, 1e-25::numeric::text
SELECT 1.0 / 3e15 -- refused: too near zero

-- casts round
SELECT cast(4.35 * 100 AS bigint), cast(4.35::float * 100 AS bigint), 2.5::int, 2.5::float::int, (-2.5)::int, 3.5::float::int
SELECT 2.675::numeric(5, 2), 2.675::float::numeric(5, 2), '2.675'::numeric(5, 2), ' 12 '::int, 16777217::float, 0.1::real
SELECT id FROM a WHERE d::numeric(6, 0) = 3 OR d::int = 4
SELECT 'NaN'::float::int -- refused: out of range
SELECT '12.5'::int -- refused: is not an integer
SELECT 1000.5::numeric(3, 1) -- refused: does not fit

-- values become text as in PostgreSQL
SELECT 1::float::text, 1e15::float::text, 0.00001::float::text, 'inf'::float::text, 'a' || 1.5, concat(true, NULL, 2::float)
SELECT t::text, (t AT TIME ZONE z) || '', day::text, d::text, f::text FROM a
SELECT 'abcdef'::varchar(3), upper('straße'), lower('ΟΔΟΣ')
SELECT 'abc'::char(2) -- refused: write TEXT

-- ties round as in PostgreSQL
SELECT round(2.5), round(2.5::float), round(-2.5), round(2.675, 2), round(1250, -2), trunc(-2.79, 1), ceil(-0.5), round(5) / 2
SELECT sign(-2.5), sign(0::float), mod(7, 4), mod(7.5, 2), div(7.5, 2), power(2, -1), 2 ^ 10, log(1000), log(2, 8), factorial(5) / 7

-- what has no answer is an error
SELECT 1::float / 0 -- refused: division by zero
SELECT sqrt(-1) -- refused: undefined
SELECT ln(0) -- refused: undefined
SELECT 1e308::float * 10 -- refused: out of range

-- floats and intervals within an array compare by their value
SELECT count(DISTINCT ARRAY[v]), count(DISTINCT (1, v)) FROM (VALUES (0::float), (-(0::float)), ('NaN'::float), (-('NaN'::float))) x(v)
SELECT count(*) FROM (SELECT DISTINCT ARRAY[ARRAY[v, NULL]] FROM (VALUES (0::real), (-(0::real)), (1::real)) x(v)) y
SELECT ARRAY[0::float] = ARRAY[-(0::float)], ARRAY[interval '1 day'] = ARRAY[interval '24 hours'], ARRAY[f] <> ARRAY[-f] FROM a
SELECT (w[1])::text, n FROM (SELECT ARRAY[v] AS w, count(*) AS n FROM (VALUES (interval '1 month'), (interval '-25 hours')) x(v) GROUP BY 1) y
SELECT count(*) FROM (VALUES (interval '1 day'), (interval '24 hours'), (NULL)) x(v) GROUP BY ARRAY[v]
SELECT k FROM (VALUES (1, interval '1 day'), (2, interval '25 hours'), (3, interval '-1 hour')) x(k, v) ORDER BY ARRAY[v] DESC LIMIT 1
SELECT array_position(w, interval '1 day'), w @> ARRAY[interval '1 day'], interval '1 day' = ANY(w) FROM (SELECT ARRAY[interval '24 hours'] AS w) x
SELECT array_position(w, 0::float), cardinality(array_remove(w, 0::float)), ARRAY[0::float] <@ w FROM (SELECT ARRAY[1, -(0::float)] AS w) x
SELECT array_remove(ARRAY[interval '24 hours'], interval '1 day') -- refused: cannot be edited
SELECT cardinality(array_distinct(ARRAY['NaN'::float, -('NaN'::float), 0::float, -(0::float)])) -- as SELECT 2
SELECT (array_sort(ARRAY[1::float, -('NaN'::float), 0::float]))[1], array_max(ARRAY[1, 2]) -- as SELECT 0::float, 2
SELECT array_distinct(ARRAY[interval '1 day', interval '24 hours']) -- refused: an array of intervals
SELECT array_max(ARRAY[interval '1 day', interval '25 hours']) -- refused: an array of intervals

-- NaN is the greatest number
SELECT g, max(v), min(v) FROM (VALUES (1, 9::float), (1, 'NaN'::float), (1, 1::float), (2, 'Infinity'::float)) x(g, v) GROUP BY g
SELECT id FROM a WHERE f > 10000
SELECT max(f), min(f) FROM a
SELECT v - v > 1, greatest(v - v, 1), nullif(v - v, 'NaN') FROM (VALUES ('Infinity'::float)) x(v)
SELECT id FROM a ORDER BY -f DESC NULLS LAST, id LIMIT 4

-- percentiles are exact
SELECT percentile_cont(0.95) WITHIN GROUP (ORDER BY v) FROM (VALUES (0), (1), (2), (1000000)) x(v)
SELECT g, percentile_cont(0.3) WITHIN GROUP (ORDER BY n DESC), percentile_disc(0.5) WITHIN GROUP (ORDER BY s) FROM a GROUP BY g
SELECT percentile_cont(0.3) WITHIN GROUP (ORDER BY id * interval '30 hours 10 days' DESC)::text FROM a
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY t - timestamptz '2026-01-01') FROM a

-- FILTER guards its aggregate
SELECT ok, sum(4 / g) FILTER (WHERE g <> 0) FROM a GROUP BY ok
SELECT sum(4 / g) FILTER (WHERE g <> 0), count(DISTINCT s) FROM a
SELECT sum(4 / g) FILTER (WHERE g <> 0) OVER (ORDER BY id) FROM a

-- a condition guards the next
SELECT id FROM a WHERE g <> 0 AND 4 / g > 1
SELECT id FROM a WHERE g = 0 OR 4 / g > 1
SELECT id FROM a WHERE s ~ '^[0-9]+$' AND s::int > 9
SELECT CASE WHEN g <> 0 AND 4 / g > 1 THEN 1 END, g <> 0 AND 4 / g > 1, g = 0 OR 4 / g > 1 FROM a

-- a sliding window forgets the rows that have left it
SELECT sum(v) OVER (ORDER BY k ROWS 1 PRECEDING) FROM (VALUES (1, 1e20::float), (2, 1::float), (3, 1::float), (4, 'NaN'::float), (5, 1::float), (6, 1::float)) x(k, v)
SELECT row_number() OVER (ORDER BY id DESC), sum(f) OVER (ORDER BY id), bool_or(ok) OVER (ORDER BY id), stddev(f) OVER (ORDER BY id) FROM a
SELECT bool_or(ok) OVER w, string_agg(s, ',') OVER w, stddev(i) OVER w FROM a WINDOW w AS (ORDER BY id ROWS 2 PRECEDING)

-- lag's default keeps its fraction
SELECT lag(g, 1, 0.5) OVER (ORDER BY id) FROM a

-- a window inherits from a named one
SELECT sum(n) OVER (w ORDER BY id), count(*) OVER v FROM a WINDOW w AS (PARTITION BY g), v AS (w ORDER BY id)

-- IN and its kin have three values
SELECT id FROM a WHERE id < 0 OR g NOT IN (SELECT g FROM b WHERE g > 2)
SELECT id FROM a o WHERE g NOT IN (SELECT i FROM b i WHERE i.i = o.g)
SELECT id, g IN (SELECT i FROM b), g NOT IN (SELECT i FROM b WHERE false), g > ALL (SELECT g FROM a WHERE g < 2) FROM a
SELECT id FROM a WHERE n IN (SELECT n FROM a y WHERE y.id > a.id)
SELECT id, EXISTS (SELECT 1 FROM b WHERE b.n > a.n) FROM a

-- correlated subqueries of other shapes
SELECT a.id, l.z FROM a, LATERAL (SELECT DISTINCT z FROM b WHERE b.id > a.id) l -- refused: correlated subquery
SELECT id FROM a WHERE EXISTS (SELECT count(*) FROM b WHERE b.id = a.id) -- refused: correlated subquery
SELECT id FROM a WHERE 1 IN (SELECT row_number() OVER (ORDER BY b.id) FROM b WHERE b.id = a.id) -- refused: correlated subquery

-- ANY and ALL of an array have three values
SELECT 1 = ANY (ARRAY[2, NULL]), 1 <> ALL (ARRAY[2, NULL]), 1 < ANY (ARRAY[0, NULL]), NULL::int = ANY (ARRAY[1])
SELECT s = ANY (string_to_array('a,ab', ',')), 'x' <> ALL (string_to_array(s, 'b')), 'x' = ANY (string_to_array('a,b', ',', 'b')) FROM a

-- rows compare value by value
SELECT (1, NULL::int) = (1, NULL::int), (1, NULL::int) < (1, 2), (1, 2) <= (1, 2), (1, 2) <> (1, NULL::int)
SELECT id FROM a WHERE (g, ok) NOT IN ((1, true), (2, false))

-- a negative subscript finds nothing
SELECT (ARRAY[1, 2, 3])[i] FROM a
SELECT (ARRAY[1, 2, 3])[-1] -- refused: negative subscript

-- EXCEPT ALL and INTERSECT ALL count copies
SELECT v FROM (VALUES (4), (4), (4)) x(v) EXCEPT ALL SELECT 4
SELECT v FROM (VALUES (4), (4), (4)) x(v) INTERSECT ALL SELECT 4
SELECT g, ok FROM a EXCEPT ALL SELECT g, ok FROM a WHERE id % 2 = 0

-- the column of USING comes from either side
SELECT id, x.g AS p, y.g AS q FROM b x FULL JOIN a y USING (id)
SELECT id FROM b RIGHT JOIN a USING (id) WHERE id > 10 ORDER BY id DESC
SELECT * FROM (SELECT id, g FROM a) y LEFT JOIN (SELECT id, s FROM b) x USING (id)
SELECT id, count(*) FROM b x FULL JOIN one_each USING (id) FULL JOIN a y USING (id) GROUP BY id
SELECT id FROM one_each NATURAL FULL JOIN b -- refused: write ON

-- a table's column comes before a selected one
SELECT id, -g AS g FROM a ORDER BY g + 0, g, id
SELECT t::date, s FROM a ORDER BY a.t, t, id
SELECT id, -id AS g FROM a ORDER BY g + 0, id -- refused: under another name
SELECT g, count(*) AS n FROM a GROUP BY g ORDER BY n + 0, g -- as SELECT g, count(*) FROM a GROUP BY g ORDER BY 2, g
SELECT g, -g AS n FROM a GROUP BY g HAVING max(n) > 5 ORDER BY min(n), g
SELECT g, round(avg(n), 1) FROM a GROUP BY g ORDER BY 2, 1
SELECT upper(z), sum(n) / count(*) FROM a GROUP BY z ORDER BY sum(n) / count(*), upper(z)
SELECT g, sum(n) AS n FROM a GROUP BY g HAVING sum(n) > 5 ORDER BY max(n), g

-- two projections that read alike are two
SELECT v + 1 AS v FROM (SELECT v + 1 AS v FROM (SELECT v + 1 AS v FROM (SELECT id AS v FROM a))) -- as SELECT id + 3 FROM a

-- a subquery keeps its order
SELECT * FROM (SELECT id FROM a ORDER BY id DESC) x LIMIT 3

-- operators bind as in PostgreSQL
SELECT 1 IS DISTINCT FROM 2 AND false, true IS DISTINCT FROM true OR true, NOT true IS DISTINCT FROM false AND false
SELECT false AND true IS NOT DISTINCT FROM true OR true, -2 ^ 2, 2 ^ 3 ^ 2, 'a' || 1 + 2, 1 + 2 << 1, 6 & 3 | 8, 1 | 2 & 0

-- FETCH is LIMIT
SELECT id FROM a ORDER BY id OFFSET 2 ROWS FETCH FIRST 3 ROWS ONLY

-- TABLESAMPLE samples
SELECT count(*) FROM a TABLESAMPLE BERNOULLI (0)
SELECT count(x.id) FROM a x TABLESAMPLE SYSTEM (100)
SELECT count(*) FROM a TABLESAMPLE BERNOULLI (50) REPEATABLE (1) -- refused: a repeatable one

-- clauses that would be ignored
SELECT * FROM generate_series(5, 6) WITH ORDINALITY -- refused: WITH ORDINALITY
SELECT count(b.*) FROM a LEFT JOIN b USING (id) -- refused: count(t.key)
SELECT abs(i) FILTER (WHERE ok) FROM a -- refused: is not an aggregate

-- SIMILAR TO is not a regular expression
SELECT 'timeout: 30s' SIMILAR TO 'timeout%', 'abc' SIMILAR TO 'b', 'a.c' SIMILAR TO 'a.c', 'abc' SIMILAR TO 'a.c', 'a%' SIMILAR TO 'a#%' ESCAPE '#'

-- regular expressions have PostgreSQL's syntax
SELECT E'a\nb' ~ 'a.b', 'ab c' ~ '\yc', 'é' ~ '^[[:alpha:]]$', 'a&' ~ '^[a&&b]+$', '<' ~ '\<'
SELECT regexp_replace('abc', '(b)', '\1x$1\&'), regexp_replace('aAa', 'a', '-', 'gi'), substring('id=42;' FROM 'id=(\d+)')
SELECT 'ab' ~ '\bab' -- refused: write \y

-- JSON is read as in PostgreSQL
SELECT j->>'n', j->>'s', j->'o'->>'n', j->'l'->>1, j->'l'->>(-1), j#>>'{l,0}', (j->'s')::text, (j->>'n')::float, j->'s' IS NULL FROM a
SELECT count(j->'s'), count(j->'l'->0) FROM a
SELECT v::text FROM (SELECT j->'s' AS v FROM a WHERE j->>'s' IN ('a', '42')) x
SELECT coalesce(j->'x', j->'s') FROM a -- refused: write ->>

-- a cast is part of an expression's name
SELECT max(i::text), max(i), i::text, i, i FROM a GROUP BY i
SELECT x.t::date, x.t, x.g, g FROM a x
SELECT x.n, g FROM a x UNION SELECT x.g, 1 FROM a x
SELECT t::date, * FROM (SELECT t FROM b) x
SELECT i::text FROM a ORDER BY i
SELECT DISTINCT t::date FROM a ORDER BY t::date
SELECT i::int, count(*) FROM a GROUP BY i::integer

-- a correlated subquery may give one row's value
SELECT (SELECT s FROM b WHERE b.id = a.g), (SELECT f FROM b WHERE b.g = a.g ORDER BY t DESC, id LIMIT 1) FROM a
SELECT id, (SELECT y.id FROM b y WHERE y.g = x.g ORDER BY y.id DESC LIMIT 1) FROM a x
SELECT (SELECT count(*) FROM b WHERE b.t::date = a.t::date), (SELECT max(id) FROM b WHERE a.f = b.f) FROM a
SELECT (SELECT id FROM b WHERE b.id / 17 = a.id) FROM a WHERE id > 0
SELECT (SELECT id FROM b WHERE b.id / 100 = a.id / 100) FROM a -- refused: has 18 rows

-- a filter above a join keeps to its table
SELECT x.id, y.id FROM a x RIGHT JOIN a y ON x.id = y.i WHERE coalesce(x.n, -5) < y.n AND y.id > 0
SELECT x.id, y.id FROM a x RIGHT JOIN a y ON x.id = y.i WHERE coalesce(x.id, 99) <= y.id
SELECT x.id, y.id FROM a x JOIN a y ON x.g = y.g ORDER BY y.id DESC, x.id LIMIT 3

-- two lists of one value keep its null
SELECT i IN (1, 2) AND i IN (3, 4), i NOT IN (1, 2) OR i NOT IN (3, 4), (i = 1 OR i = 2) AND (i = 3 OR i = 4), i # i FROM a
SELECT id FROM a WHERE NOT (i IN (1, 2, 3, 4) AND i IN (5, 6, 7, 8))
SELECT id FROM a WHERE i IN (1, 2, 3, 4) AND i NOT IN (1, 7, 8, NULL)
SELECT id FROM a WHERE i NOT IN (1, 2, 3, 4) OR i NOT IN (5, 6, 7, 8)
SELECT p AND q, i IN (NULL), i NOT IN (NULL) FROM (SELECT i, i IN (1, 2, 3, 4) AS p, i IN (5, 6, 7, 8) AS q FROM a) x

-- a subquery of no rows is null
SELECT (SELECT FROM b) -- refused: must select one
SELECT (SELECT 1 WHERE false) IS NULL, coalesce((SELECT 1 WHERE false), 2), count((SELECT 1 WHERE false))

-- a subquery may stand in an aggregate or in ON
SELECT sum((SELECT count(*) FROM b WHERE b.g = a.g)) FROM a
SELECT x.id, y.id FROM a x LEFT JOIN b y ON x.g = y.g AND y.i NOT IN (SELECT id FROM one_each WHERE id > 0)
SELECT x.id, y.id FROM a x FULL JOIN b y ON x.g = y.g AND x.i IN (SELECT id FROM one_each)

-- what is drawn at random is drawn once
WITH r AS (SELECT random() AS v) SELECT x.v = y.v FROM r x, r y -- refused: can be named only once
SELECT count(CASE floor(random() * 2) WHEN 0 THEN 0 WHEN 1 THEN 1 END) FROM a

-- generate_series has PostgreSQL's types
SELECT sum(v) / 2 FROM generate_series(1, 5) g(v)
SELECT * FROM generate_series(date '2026-01-03', date '2026-01-01', -interval '1 day')
SELECT sum(v) / 4 FROM (SELECT generate_series(1, 5) AS v) x
SELECT * FROM generate_series(timestamp '2026-01-01', timestamp '2026-01-02', '12 hours')
SELECT generate_series(timestamp '2026-01-01', timestamp '2026-01-03', interval '1 day')::date
SELECT * FROM generate_series(date '2026-01-01' + interval '12 hours', date '2026-01-03', '1 day')
SELECT count(*) FROM generate_series(now() AT TIME ZONE 'Asia/Tokyo' - 2 * interval '1 day', now() AT TIME ZONE 'Asia/Tokyo', '1 day')
SELECT sum(v) / 2 FROM generate_series(1, 4.6::bigint) g(v)
SELECT generate_series(1, 3)

-- a minus negates a whole interval
SELECT -interval '1 day 2 hours'
SELECT interval '1.5' day -- refused: drops the fraction

-- a match has all its groups, and is the longest
SELECT (regexp_match('ab', '(a)(x)?(b)'))[2], (regexp_match('ab', '(a)(x)?(b)'))[3], substring('abc' FROM '(x)?b')
SELECT regexp_replace('abc', 'b*', '-', 'g'), regexp_replace('é', '', '-', 'g'), regexp_replace('Chrome', 'Chrome|Chrom', '-')
SELECT regexp_replace('Chrome', 'Chrom|Chrome', '-') -- refused: longer alternative first

-- LIKE takes any escape
SELECT 'a%' LIKE 'a#%' ESCAPE '#', 'ab' LIKE 'a#%' ESCAPE '#', 'a\b' LIKE 'a\b' ESCAPE '#', 'a#' LIKE 'a##' ESCAPE '#'

-- bytes are written as in PostgreSQL
SELECT encode('ab', 'base64'), encode(repeat('a', 114)::bytea, 'base64'), to_hex(-1), convert_from('é'::bytea, 'UTF8')
SELECT 'ab'::bytea::text -- refused: convert_from
SELECT encode('\x41'::bytea, 'hex') -- refused: decode

-- arrays are measured and written as in PostgreSQL
SELECT array_length(string_to_array('', ','), 1), cardinality(ARRAY[1, 2]) / 3
SELECT array_to_string(array_remove(ARRAY[1, 2, 1], 1), ','), array_to_string(array_replace(ARRAY[1, 2, 1], 1, 3), ',')
SELECT array_remove(ARRAY[1, NULL], NULL) -- refused: array_compact
SELECT ARRAY[1, NULL] < ARRAY[1, 2] -- refused: compare their elements
SELECT unnest(ARRAY[ARRAY[1, 2]]) -- refused: flatten
SELECT array_to_string(ARRAY[true], ',') -- refused: to text first
SELECT (ARRAY[1.6]::int[])[1] -- refused: CAST each value

-- correlations have PostgreSQL's edge cases
SELECT g, corr(g, id), regr_r2(g, id), regr_r2(n, i), corr(n, i), variance(i), every(ok) FROM a GROUP BY g
SELECT corr(f, id) FROM a

-- a null offset is not 1
SELECT lag(i, NULL) OVER (ORDER BY id) FROM a -- refused: cannot be null

-- a column that was unique need not stay so
SELECT g, count(*) FROM (SELECT g, unnest(ARRAY[1, 2]) AS u FROM (SELECT g FROM a GROUP BY g) y) x GROUP BY g, u
SELECT DISTINCT g FROM (SELECT g, unnest(ARRAY[1, 2]) AS u FROM (SELECT g FROM a GROUP BY g) y) x
SELECT x.i, count(*) FROM b y LEFT JOIN (SELECT i, count(*) AS c FROM a GROUP BY i) x ON x.c = y.id GROUP BY x.i, c
SELECT x.i, c FROM b y LEFT JOIN (SELECT i, count(*) AS c FROM a GROUP BY i) x ON x.c = y.id ORDER BY x.i, c DESC

-- a wide frame leaves out the nulls
SELECT id, count(*) OVER (ORDER BY i RANGE BETWEEN 2147483647 PRECEDING AND 2147483647 FOLLOWING) FROM a

-- collected values are in order
SELECT id, array_to_string(array_agg(id) OVER (ORDER BY id), ','), count(*) OVER (ORDER BY id DESC) FROM b
SELECT id, count(*) OVER (ORDER BY id DESC), string_agg(z, ',') OVER (ORDER BY id) FROM b
SELECT g, string_agg(z, ',') FROM (SELECT g, z FROM a ORDER BY f DESC, id) x WHERE g > 0 GROUP BY g
SELECT id, row_number() OVER (), lag(id) OVER () FROM (SELECT id FROM a ORDER BY t DESC, id) x
SELECT g, (array_agg(s ORDER BY t, id))[1] FROM a GROUP BY g
SELECT (array_agg(DISTINCT g ORDER BY g))[2] FROM a
SELECT string_agg(DISTINCT s, ',') FROM a
SELECT string_agg(s, ',' ORDER BY id, id) FROM a
SELECT string_agg(s, ',' ORDER BY 2, id) FROM a
SELECT DISTINCT ON (g) id FROM a ORDER BY g, id, id

-- a limit filters on the columns of its keys
SELECT id FROM a WHERE t IS NOT NULL ORDER BY day, day + i, id LIMIT 1
SELECT id FROM a WHERE n IS NOT NULL ORDER BY n DESC, g - n DESC, id LIMIT 1
SELECT id FROM a WHERE t IS NOT NULL ORDER BY t DESC, t AT TIME ZONE z DESC, id LIMIT 1
SELECT id FROM a WHERE id > 0 ORDER BY t, id + 1 > 2, abs(f * 2), id LIMIT 3
SELECT id FROM a WHERE id IS NOT NULL ORDER BY id, length(s) + id LIMIT 1

-- recursion keeps its types
WITH RECURSIVE r(n, v) AS (SELECT 1, 1.0 UNION ALL SELECT n + 1, v * 1.5 FROM r WHERE n < 4) SELECT sum(n) / 4, sum(v) FROM r
WITH RECURSIVE r(v) AS (SELECT 0.0 UNION ALL SELECT v + 0.1 FROM r WHERE v < 1) SELECT v, round(v * 5) FROM r
WITH RECURSIVE r(k, v) AS (SELECT 1, sum(g) FROM a UNION ALL SELECT k + 1, v / 2 FROM r WHERE k < 3) SELECT v FROM r -- refused: with CAST
WITH RECURSIVE r(t) AS (SELECT timestamp '2026-01-01' UNION ALL SELECT t + 2 * interval '1 day' FROM r WHERE t < '2026-01-06') SELECT t FROM r
