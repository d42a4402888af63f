CREATE TABLE sweeps (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    request TEXT NOT NULL,  -- a hash of what must be the same for --resume
    record BLOB NOT NULL
);
