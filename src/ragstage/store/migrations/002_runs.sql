CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    header BLOB NOT NULL  -- a run file without its cases
);

CREATE TABLE results (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    verdict BLOB NOT NULL,  -- a case of a run file
    details BLOB NOT NULL,  -- the rest of it, with the number of each chunk's text in place of the text
    UNIQUE (run, position),
    UNIQUE (run, case_id)
);

CREATE TABLE texts (
    number INTEGER PRIMARY KEY,
    checksum INTEGER NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX texts_by_checksum ON texts (checksum);

-- The pipeline calls of cases that are not finished yet.
CREATE TABLE journal (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    case_id TEXT NOT NULL,
    call TEXT NOT NULL,
    result BLOB NOT NULL,
    seconds REAL NOT NULL,
    UNIQUE (run, case_id, call)
);
