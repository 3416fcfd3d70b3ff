-- A composite key that changes, and numbers that a float would spoil.
INSERT INTO lines VALUES (1, 'a', 1.10), (1, 'é"\', 1e-30), (10, 'a', 9007199254740993), (2, 'a', 0);
UPDATE lines SET pos = 'b' WHERE ord = 10;
DELETE FROM lines WHERE ord = 2;

-- Large values, which an update leaves out unless it changes them.
INSERT INTO docs VALUES (1, repeat('a', 2100), 0), (2, repeat('b', 2100), 0);
UPDATE docs SET hits = 1 WHERE id = 1;
UPDATE docs SET id = 3 WHERE id = 2;
BEGIN;
INSERT INTO docs VALUES (4, repeat('c', 2100), 0);
UPDATE docs SET id = 5, hits = 1 WHERE id = 4;
UPDATE docs SET hits = 2 WHERE id IN (3, 5);
INSERT INTO docs_full VALUES (1, repeat('d', 2100), 0);
COMMIT;
UPDATE docs_full SET id = 2, hits = 1;

-- No key: equal rows, equal transactions, and a column added midway.
INSERT INTO bag VALUES ('red', 1), ('red', 1), ('red', 1), ('blue', NULL);
DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE colour = 'red');
ALTER TABLE bag ADD shape text DEFAULT 'round';
UPDATE bag SET size = 2;
INSERT INTO events VALUES ('tick');
INSERT INTO events VALUES ('tick');

-- The old row is named by an index that is not the key.
INSERT INTO users VALUES (1, 'a@example.org', 30), (2, 'b@example.org', 40), (3, 'c@example.org', 50);
UPDATE users SET id = 9 WHERE id = 1;
UPDATE users SET email = 'd@example.org' WHERE id = 2;
DELETE FROM users WHERE id = 3;

-- A truncate inside a transaction, messages, and a key that comes after the rows.
BEGIN;
INSERT INTO late VALUES (7, 0);
SELECT pg_logical_emit_message(true, 'app', 'inside');
TRUNCATE late;
INSERT INTO late VALUES (1, 0), (2, 0), (3, 0);
INSERT INTO events VALUES ('reset');
COMMIT;
SELECT pg_logical_emit_message(false, 'app', 'outside');
ALTER TABLE late ADD PRIMARY KEY (id);
DELETE FROM late WHERE id = 2;
ALTER TABLE late ADD note text;
UPDATE late SET note = 'seen';
