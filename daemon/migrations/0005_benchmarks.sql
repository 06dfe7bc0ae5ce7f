ALTER TABLE jobs ADD COLUMN needs_alone TEXT;

CREATE TABLE models (
    position INTEGER PRIMARY KEY AUTOINCREMENT, -- the highest is the newest
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    artifact_id TEXT NOT NULL REFERENCES artifacts ON DELETE CASCADE,
    source TEXT NOT NULL,
    file TEXT NOT NULL, -- JSON, since a file's name need not be UTF-8
    format TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    variants TEXT NOT NULL, -- JSON
    created_at TEXT NOT NULL
);
CREATE INDEX models_by_name ON models (name, position);
CREATE INDEX models_by_artifact ON models (artifact_id);

CREATE TABLE job_definitions (
    name TEXT PRIMARY KEY,
    created_by TEXT NOT NULL,
    definition TEXT NOT NULL -- JSON
);

CREATE TABLE benchmark_groups (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    fingerprint TEXT NOT NULL, -- of the request, to tell a retry from a reused idempotency key
    jobs TEXT NOT NULL -- JSON: their ids
);

CREATE TABLE benchmark_items (
    job_id TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    list TEXT NOT NULL, -- samples or io
    number INTEGER NOT NULL,
    item TEXT NOT NULL, -- JSON
    PRIMARY KEY (job_id, list, number)
) WITHOUT ROWID;
