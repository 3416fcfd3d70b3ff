-- PostgreSQL refuses to update or delete in a published table that has no replica identity. This trigger
-- takes a table out of the publication in the very statement that leaves it so, as by dropping its key
-- or adding a partition. The follower then publishes it again and copies it. MIRROR is the mirror's name.
CREATE SCHEMA MIRROR;
CREATE FUNCTION MIRROR.unpublish() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unsafe regclass;
BEGIN
    LOOP
        SELECT r.prrelid INTO unsafe
        FROM pg_class c
        JOIN pg_publication_rel r ON r.prrelid = CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::oid ELSE c.oid END
        JOIN pg_publication p ON p.oid = r.prpubid AND p.pubname = 'MIRROR'
        WHERE c.relkind = 'r' AND CASE c.relreplident
            WHEN 'f' THEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)
            ELSE NOT EXISTS (
                SELECT FROM pg_index i
                WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
                    AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END)
            END
        LIMIT 1;
        EXIT WHEN NOT FOUND;
        EXECUTE format('ALTER PUBLICATION MIRROR DROP TABLE ONLY %s', unsafe);
    END LOOP;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'MIRROR could not unpublish %: %', unsafe, SQLERRM;
END $$;
CREATE EVENT TRIGGER MIRROR ON ddl_command_end EXECUTE FUNCTION MIRROR.unpublish();
ALTER EVENT TRIGGER MIRROR ENABLE ALWAYS
