-- A run's place in the history. The store's own runs stay in the order in which they were made. An imported run
-- has the number of the own run that it follows, then its start and its id.
ALTER TABLE runs ADD COLUMN imported_place TEXT;
ALTER TABLE runs ADD COLUMN place TEXT AS (coalesce(imported_place, printf('%012d', number)));
CREATE INDEX runs_by_place ON runs (place);
DROP VIEW listed_runs;
CREATE VIEW listed_runs AS
SELECT number, id, header, place, imported_place IS NOT NULL AS imported FROM runs WHERE sweep IS NULL;
