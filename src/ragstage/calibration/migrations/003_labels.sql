-- What a person was shown. It outlives the run that it came from, so that any later judge can be asked too.
CREATE TABLE subjects (
    key TEXT PRIMARY KEY,
    subject BLOB NOT NULL
);

-- The subjects that were drawn into a sheet. Their labels count as random, whatever table they come back in.
CREATE TABLE drawn (
    key TEXT PRIMARY KEY REFERENCES subjects
);

-- Rows are only ever added: a rater's last label on a subject is the one that counts.
CREATE TABLE labels (
    number INTEGER PRIMARY KEY,
    key TEXT NOT NULL REFERENCES subjects,
    rater TEXT NOT NULL,
    blind INTEGER NOT NULL,
    label BLOB  -- NULL withdraws the one before
);
CREATE INDEX labels_by_subject ON labels (key, rater);

CREATE TABLE calibrations (
    number INTEGER PRIMARY KEY,
    calibration BLOB NOT NULL
);

CREATE TABLE pins (
    number INTEGER PRIMARY KEY,
    pin BLOB NOT NULL
);
