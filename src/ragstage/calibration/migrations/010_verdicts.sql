-- What a judge said of labelled answers. Its calibration is computed from these and the labels as they stand.
CREATE TABLE verdicts (
    number INTEGER PRIMARY KEY,
    verdicts BLOB NOT NULL
);
