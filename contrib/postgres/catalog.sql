-- One JSON object, a sourceTable, for each table that is no partition.
-- $1 is the publication, and $2 one table's OID, or 0 for all. It locks no table.
WITH RECURSIVE family(root, member, attached) AS (
    SELECT c.oid, c.oid, ''
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
        AND n.nspname NOT IN ('pg_catalog', 'information_schema') AND $2::oid IN (0, c.oid)
    UNION ALL
    SELECT f.root, c.oid, i.xmin::text
    FROM family f JOIN pg_inherits i ON i.inhparent = f.member JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition
),
-- pgoutput sends stored generated columns from PostgreSQL 18 on, and virtual ones never.
sent(generated) AS (
    SELECT CASE WHEN current_setting('server_version_num')::int >= 180000 THEN '{"",s}' ELSE '{""}' END::text[]
),
members AS (
    SELECT f.root, c.oid, n.nspname, c.relname, c.relkind, c.relpersistence, c.relreplident, c.relfilenode, c.reltuples,
        c.relowner, f.attached, k.indexrelid, k.key
    FROM family f JOIN pg_class c ON c.oid = f.member JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN LATERAL (
        SELECT i.indexrelid, array_agg(a.attname ORDER BY a.attname) AS key
        FROM pg_index i JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]), sent
        WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
            AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
        GROUP BY i.indexrelid
        HAVING bool_and(a.attgenerated::text = ANY (sent.generated))
    ) k ON true
)
SELECT json_build_object(
    'OID', t.oid::bigint, 'Schema', t.nspname, 'Name', t.relname, 'Partitioned', t.relkind = 'p',
    'Partitions', m.partitions, 'Unidentified', m.unidentified, 'Columns', a.columns,
    'File', t.relfilenode::bigint, 'Estimate', m.estimate::bigint, 'Published', p.oid IS NOT NULL,
    'Definition', encode(sha256(convert_to(concat_ws('|', t.oid, t.indexrelid, p.oid, a.versions, m.versions), 'UTF8')), 'hex'),
    'Obstacle', CASE
        WHEN m.unlogged THEN 'it or a partition is unlogged or foreign'
        WHEN NOT m.owned THEN 'the role does not own it'
        WHEN NOT has_schema_privilege(t.nspoid, 'USAGE') OR NOT has_table_privilege(t.oid, 'SELECT') THEN 'the role may not read it'
        WHEN row_security_active(t.oid) THEN 'row security hides rows from the role'
        WHEN a.virtual AND (m.whole_rows OR m.unidentified IS NOT NULL) THEN 'it has a virtual column, and no key as its replica identity'
    END)
FROM (SELECT m.*, c.relnamespace AS nspoid FROM members m JOIN pg_class c USING (oid) WHERE m.oid = m.root) t
JOIN (
    SELECT m.root,
        json_agg(m.oid::bigint) FILTER (WHERE m.oid <> m.root) AS partitions,
        json_agg(json_build_object('OID', m.oid::bigint, 'Schema', m.nspname, 'Name', m.relname, 'Identity', m.relreplident,
                'Index', (SELECT relname FROM pg_class WHERE oid = m.indexrelid)))
            FILTER (WHERE m.relreplident <> 'f' AND (m.relkind = 'r' OR m.oid = m.root)
                AND (m.relreplident = 'n' OR (m.key = r.key) IS NOT TRUE)) AS unidentified,
        -- The stream says nothing when a partition is attached, detached, dropped or truncated.
        string_agg(concat_ws(' ', m.oid, m.attached, m.relreplident, m.indexrelid, m.relfilenode), ',' ORDER BY m.oid)
            FILTER (WHERE m.oid <> m.root) AS versions,
        sum(greatest(m.reltuples, 0)) FILTER (WHERE m.relkind = 'r') AS estimate,
        bool_or(m.relpersistence = 'u' OR m.relkind = 'f') AS unlogged,
        bool_or(m.relreplident = 'f') AS whole_rows,
        bool_and(pg_has_role(m.relowner, 'USAGE')) AS owned
    FROM members m JOIN members r ON r.oid = m.root
    GROUP BY m.root
) m ON m.root = t.oid
LEFT JOIN pg_publication_rel p ON p.prrelid = t.oid AND p.prpubid = (SELECT oid FROM pg_publication WHERE pubname = $1)
CROSS JOIN LATERAL (
    SELECT json_agg(json_build_object('Name', a.attname, 'Type', a.atttypid::bigint, 'Key', a.attname = ANY (t.key)) ORDER BY a.attnum)
            FILTER (WHERE NOT a.attisdropped AND a.attgenerated::text = ANY (sent.generated)) AS columns,
        -- xmin changes with any ALTER of a column, also one that leaves name and type as they were. A value's text also
        -- depends on the labels and fields of each type inside its own, unless that is built in.
        string_agg(concat_ws(' ', a.attnum, a.xmin, CASE WHEN a.atttypid >= 16384 THEN (
            WITH RECURSIVE used(oid) AS (
                SELECT a.atttypid
                UNION
                SELECT part.oid FROM used JOIN pg_type y USING (oid), LATERAL (
                    SELECT refobjid FROM pg_depend WHERE classid = 'pg_type'::regclass AND objid = y.oid AND refclassid = classid
                    UNION ALL
                    SELECT atttypid FROM pg_attribute WHERE attrelid = y.typrelid AND attnum > 0) part(oid)
            )
            SELECT string_agg(part.version, ' ' ORDER BY part.version) FROM used JOIN pg_type y USING (oid), LATERAL (
                SELECT xmin::text FROM pg_enum WHERE enumtypid = y.oid
                UNION ALL
                SELECT xmin::text FROM pg_attribute WHERE attrelid = y.typrelid AND attnum > 0) part(version)
        ) END), ',' ORDER BY a.attnum) AS versions,
        bool_or(a.attgenerated = 'v' AND NOT a.attisdropped) AS virtual
    FROM pg_attribute a, sent
    WHERE a.attrelid = t.oid AND a.attnum > 0
) a
ORDER BY t.nspname, t.relname
