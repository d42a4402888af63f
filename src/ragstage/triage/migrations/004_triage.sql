CREATE TABLE categories (
    number INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    meaning TEXT NOT NULL DEFAULT '',
    owner TEXT NOT NULL DEFAULT '',
    fix TEXT NOT NULL DEFAULT '',
    merged_into INTEGER REFERENCES categories  -- then it is no longer offered, and its cases count there
);

-- Verdicts are pre-filed by these numbers, so the names are free to change.
INSERT INTO categories (number, name, meaning) VALUES
    (1, 'Retriever miss', 'The evidence is not among the chunks that search and ranking put first.'),
    (2, 'Stale version', 'An outdated version of the evidence came back in its place.'),
    (3, 'Context truncation', 'The evidence was found, then cut at a chunk''s edge or by the prompt''s budget.'),
    (4, 'Unsupported detail', 'The answer states something that the context does not.'),
    (5, 'Contradiction', 'The answer says otherwise than the context or the reference.'),
    (6, 'Incomplete', 'The answer leaves out something that was asked for and at hand.'),
    (7, 'Prompt gap', 'Nothing tells the generator what to do here: it declines, strays or guesses.'),
    (8, 'Judge error', 'The answer is fine, and the judge is wrong about it.');

-- Rows are only added, and outlive their run. The last one for a case of a run is in force.
CREATE TABLE filings (
    number INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    case_id TEXT NOT NULL,
    category INTEGER NOT NULL REFERENCES categories,
    note TEXT NOT NULL,
    rater TEXT NOT NULL,
    filed TEXT NOT NULL  -- ISO 8601, in UTC
);
CREATE INDEX filings_by_case ON filings (run_id, case_id);
