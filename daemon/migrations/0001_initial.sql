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
    tus_metadata TEXT, -- as the client sent it; NULL unless the upload came by tus
    origin TEXT, -- stands for the content until its SHA-256 is known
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

CREATE TABLE abandoned_commands (
    id TEXT PRIMARY KEY,
    device_id TEXT NOT NULL REFERENCES devices ON DELETE CASCADE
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
    needs_alone TEXT, -- jobs with the same value run one at a time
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

CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    kind TEXT NOT NULL, -- key or session
    sha256 TEXT NOT NULL UNIQUE, -- of the secret, which is never stored
    capabilities TEXT NOT NULL, -- JSON
    devices TEXT, -- a selector; null for all devices
    created_at TEXT NOT NULL,
    expires_at TEXT,
    revoked_at TEXT,
    last_used_at TEXT
);

CREATE TABLE audit (
    position INTEGER PRIMARY KEY,
    at TEXT NOT NULL,
    who TEXT NOT NULL,
    who_id TEXT NOT NULL,
    door TEXT NOT NULL,
    peer TEXT NOT NULL,
    operation TEXT NOT NULL,
    target TEXT NOT NULL,
    outcome TEXT NOT NULL,
    count INTEGER NOT NULL DEFAULT 1
);

-- What each remote file held when it was last fetched. A row counts only while the store has that content.
CREATE TABLE fetched (
    key TEXT PRIMARY KEY, -- a hash, since the URL and headers behind it may be secret
    version TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    name TEXT NOT NULL, -- as the server gave it
    fetched_at TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE enrollment_tokens (
    sha256 TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    labels TEXT NOT NULL, -- JSON
    expires_at TEXT NOT NULL
);

CREATE TABLE agents (
    device_id TEXT PRIMARY KEY REFERENCES devices ON DELETE CASCADE,
    sha256 TEXT NOT NULL UNIQUE -- of its credential
);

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
