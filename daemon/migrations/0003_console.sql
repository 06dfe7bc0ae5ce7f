-- The user of this machine whose browser signed in; NULL for a browser elsewhere.
ALTER TABLE browser_sessions ADD COLUMN local_user INTEGER;

CREATE TABLE health_samples (
    device_id TEXT NOT NULL REFERENCES devices ON DELETE CASCADE,
    minute INTEGER NOT NULL, -- since 1970
    readings TEXT NOT NULL, -- JSON
    PRIMARY KEY (device_id, minute)
) WITHOUT ROWID;
