-- The sweep that a run is a trial of. A trial is found by its id, and is left out of every list of runs.
ALTER TABLE runs ADD COLUMN sweep TEXT;
CREATE VIEW listed_runs AS SELECT number, id, header FROM runs WHERE sweep IS NULL;
