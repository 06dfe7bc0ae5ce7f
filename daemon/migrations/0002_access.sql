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
