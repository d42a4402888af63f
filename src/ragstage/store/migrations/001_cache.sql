CREATE TABLE cache (
    key TEXT PRIMARY KEY,
    value BLOB NOT NULL
);
