CREATE TABLE artifacts (
    id TEXT PRIMARY KEY,
    position INTEGER NOT NULL UNIQUE, -- the highest is the newest
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    files INTEGER NOT NULL,
    source TEXT NOT NULL,
    mode INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    created_at TEXT NOT NULL
);
CREATE INDEX artifacts_by_name ON artifacts (name, position);
CREATE INDEX artifacts_by_content ON artifacts (sha256, position);

CREATE TABLE artifact_blobs (
    artifact_id TEXT NOT NULL REFERENCES artifacts ON DELETE CASCADE,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (artifact_id, sha256)
) WITHOUT ROWID;
CREATE INDEX artifacts_by_blob ON artifact_blobs (sha256);

CREATE TABLE uploads (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    state TEXT NOT NULL,
    mode INTEGER,
    mtime_ns INTEGER,
    part INTEGER NOT NULL,
    held TEXT NOT NULL, -- JSON: the [start, end) ranges that are synced
    artifact_id TEXT REFERENCES artifacts ON DELETE CASCADE,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL
);
CREATE INDEX uploads_by_state ON uploads (state, name);
CREATE INDEX uploads_by_artifact ON uploads (artifact_id);

CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    target TEXT NOT NULL,
    labels TEXT NOT NULL, -- JSON
    ssh_config TEXT,
    identity TEXT,
    facts TEXT NOT NULL, -- JSON
    last_seen TEXT,
    created_at TEXT NOT NULL
);

CREATE TABLE jobs (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    summary TEXT NOT NULL,
    started_by TEXT NOT NULL,
    idempotency_key TEXT,
    fingerprint TEXT, -- of the request, to tell a retry from a reused key
    resumes INTEGER NOT NULL DEFAULT 0,
    -- JSON:
    capabilities TEXT NOT NULL, -- what it took to start the job
    devices TEXT NOT NULL, -- names by id
    params TEXT NOT NULL,
    checkpoint TEXT NOT NULL,
    progress TEXT,
    result TEXT,
    error TEXT,
    created_at TEXT NOT NULL,
    ended_at TEXT
);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE UNIQUE INDEX jobs_by_idempotency_key ON jobs (started_by, idempotency_key) WHERE idempotency_key IS NOT NULL;
