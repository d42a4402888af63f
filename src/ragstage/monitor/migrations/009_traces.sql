-- What the judge said of a trace, and what its user did. Both go with the trace.
ALTER TABLE watched ADD COLUMN verdict BLOB;
ALTER TABLE watched ADD COLUMN feedback;  -- a number, or 'skipped' if it could not be read as one
CREATE INDEX watched_by_id ON watched (id, time);

-- Feedback that came in a line of its own, until its trace is there.
CREATE TABLE early_feedback (
    id TEXT PRIMARY KEY,
    feedback NOT NULL,
    received REAL NOT NULL
);
