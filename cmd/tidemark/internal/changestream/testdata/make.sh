#!/bin/sh
# Remakes the samples in this folder. PGHOST, PGPORT and PGDATABASE must name an empty database on a server with
# wal_level=logical and wal2json. The committed ones are from PostgreSQL 15 and wal2json 2.5.
set -eu
cd "$(dirname "$0")"
export PGTZ=Asia/Kolkata PGCLIENTENCODING=UTF8
sql() { psql -XqAt -v ON_ERROR_STOP=1 "$@"; }
peek() { sql -c "SELECT data FROM pg_logical_slot_peek_changes('samples', NULL, NULL, $1)"; }

sql -f schema.sql -c "SELECT pg_create_logical_replication_slot('samples', 'wal2json')" -f changes.sql >/dev/null
peek "'format-version','2', 'include-pk','1', 'include-lsn','1', 'include-xids','1', 'include-timestamp','1'" >full.jsonl
peek "'format-version','2'" >defaults.jsonl
peek "'format-version','2', 'include-pk','1', 'include-xids','1', 'include-transaction','0', 'include-types','0'" >unframed.jsonl
peek "'format-version','1'" | head -n 1 >format1.jsonl
sql -c "SELECT pg_drop_replication_slot('samples')" >/dev/null
for table in lines docs docs_full bag events users late; do
	sql -c "SELECT row_to_json(t) FROM $table t ORDER BY t" >"final.public.$table.jsonl"
done
