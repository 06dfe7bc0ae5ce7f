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
