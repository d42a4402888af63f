-- Sampled production traces. They hold users' text, and go when the retention period ends.
CREATE TABLE watched (
    key INTEGER PRIMARY KEY,  -- a hash of what tells this trace from all others
    id TEXT NOT NULL,
    source TEXT NOT NULL,  -- 'files' or 'receiver': each is scored by the command that took it in
    time REAL NOT NULL,
    received REAL NOT NULL,
    due REAL,  -- when to score it; NULL once that is done
    revision INTEGER NOT NULL DEFAULT 0,  -- goes up with each late span
    unjudged REAL,  -- when the judge failed on it, or the budget passed it over
    judge TEXT,
    counted BLOB,  -- what it has added to `hours`, so that a second scoring can take that back
    entry BLOB  -- NULL until its spans are put together
);
CREATE INDEX watched_by_due ON watched (source, time, due) WHERE due IS NOT NULL;
CREATE INDEX watched_unjudged ON watched (unjudged, due) WHERE unjudged IS NOT NULL;
CREATE INDEX watched_by_time ON watched (time);
CREATE INDEX watched_by_received ON watched (received);

CREATE TABLE spans (
    trace INTEGER NOT NULL,
    id TEXT NOT NULL,
    received REAL NOT NULL,
    root INTEGER NOT NULL,
    span BLOB NOT NULL,
    UNIQUE (trace, id)
);
CREATE INDEX spans_by_received ON spans (received);

-- The judge's replies quote the traces, so they expire too.
CREATE TABLE watched_replies (
    key TEXT PRIMARY KEY,
    received REAL NOT NULL,
    value BLOB NOT NULL
);
CREATE INDEX watched_replies_by_received ON watched_replies (received);

-- The keys of traces that were counted and are gone, so that none is counted again.
CREATE TABLE expired (key INTEGER PRIMARY KEY);

CREATE TABLE hours (
    tag TEXT NOT NULL,  -- '' for all traces
    signal TEXT NOT NULL,
    judge TEXT NOT NULL,  -- its identity; '' where the signal needs none
    hour INTEGER NOT NULL,  -- since 1970, in UTC
    scored INTEGER NOT NULL,
    skipped INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    total REAL NOT NULL,
    squares REAL NOT NULL,
    PRIMARY KEY (tag, signal, hour, judge)
) WITHOUT ROWID;

CREATE TABLE watched_tags (tag TEXT PRIMARY KEY);

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    alert BLOB NOT NULL,
    recorded REAL NOT NULL,
    announced TEXT  -- the state that the webhook last took
);

CREATE TABLE log_positions (
    path TEXT PRIMARY KEY,
    position BLOB NOT NULL
);

-- Counters, each day's spending, and the choice of reference period.
CREATE TABLE monitor_state (
    name TEXT PRIMARY KEY,
    value NOT NULL
);
