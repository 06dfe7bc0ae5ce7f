CREATE TABLE organizations (
    id TEXT PRIMARY KEY,
    slug TEXT NOT NULL UNIQUE,
    quota INTEGER, -- bytes; NULL for no limit of its own
    created_at TEXT NOT NULL
);
INSERT INTO organizations VALUES ('default', 'default', NULL, strftime('%Y-%m-%dT%H:%M:%fZ'));

ALTER TABLE keys ADD COLUMN organization_id TEXT NOT NULL DEFAULT 'default';
ALTER TABLE artifacts ADD COLUMN organization_id TEXT NOT NULL DEFAULT 'default';
ALTER TABLE unlisted_artifacts ADD COLUMN organization_id TEXT NOT NULL DEFAULT 'default';
ALTER TABLE uploads ADD COLUMN organization_id TEXT NOT NULL DEFAULT 'default';
ALTER TABLE jobs ADD COLUMN organization_id TEXT NOT NULL DEFAULT 'default';
ALTER TABLE models ADD COLUMN organization_id TEXT NOT NULL DEFAULT 'default';
ALTER TABLE benchmark_groups ADD COLUMN organization_id TEXT NOT NULL DEFAULT 'default';
ALTER TABLE enrollment_tokens ADD COLUMN organization_id TEXT NOT NULL DEFAULT 'default';

-- NULL for what concerns the whole daemon, such as a failed sign-in. Only the owner reads those entries.
ALTER TABLE audit ADD COLUMN organization_id TEXT DEFAULT 'default';
UPDATE audit SET organization_id = NULL WHERE who_id = 'anonymous';

DROP INDEX jobs_by_idempotency_key;
CREATE UNIQUE INDEX jobs_by_idempotency_key ON jobs (organization_id, started_by, idempotency_key)
WHERE idempotency_key IS NOT NULL;

-- Names become unique within an organization. SQLite changes such a constraint only by making the table again.
CREATE TABLE new_devices (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    target TEXT NOT NULL,
    labels TEXT NOT NULL, -- JSON
    ssh_config TEXT,
    identity TEXT,
    facts TEXT NOT NULL, -- JSON
    last_seen TEXT,
    created_at TEXT NOT NULL,
    organization_id TEXT NOT NULL DEFAULT 'default' REFERENCES organizations,
    UNIQUE (name, organization_id)
);
INSERT INTO new_devices SELECT *, 'default' FROM devices;
-- Dropping the table deletes the rows that refer to it, so those are set aside meanwhile.
CREATE TABLE kept_agents AS SELECT * FROM agents;
CREATE TABLE kept_commands AS SELECT * FROM abandoned_commands;
DROP TABLE devices;
ALTER TABLE new_devices RENAME TO devices;
INSERT INTO agents SELECT * FROM kept_agents;
INSERT INTO abandoned_commands SELECT * FROM kept_commands;
DROP TABLE kept_agents;
DROP TABLE kept_commands;

CREATE TABLE new_job_definitions (
    name TEXT NOT NULL,
    created_by TEXT NOT NULL,
    definition TEXT NOT NULL, -- JSON
    organization_id TEXT NOT NULL REFERENCES organizations,
    PRIMARY KEY (organization_id, name)
);
INSERT INTO new_job_definitions SELECT *, 'default' FROM job_definitions;
DROP TABLE job_definitions;
ALTER TABLE new_job_definitions RENAME TO job_definitions;

CREATE TABLE new_fetched (
    key TEXT NOT NULL, -- a hash, since the URL and headers behind it may be secret
    version TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    name TEXT NOT NULL, -- as the server gave it
    fetched_at TEXT NOT NULL,
    organization_id TEXT NOT NULL,
    PRIMARY KEY (organization_id, key)
) WITHOUT ROWID;
INSERT INTO new_fetched SELECT *, 'default' FROM fetched;
DROP TABLE fetched;
ALTER TABLE new_fetched RENAME TO fetched;

-- Only an empty organization is removed, so these rows are its history, and tokens that nobody has used.
CREATE TRIGGER organization_goes AFTER DELETE ON organizations BEGIN
    DELETE FROM jobs WHERE organization_id = old.id;
    DELETE FROM benchmark_groups WHERE organization_id = old.id;
    DELETE FROM uploads WHERE organization_id = old.id;
    DELETE FROM fetched WHERE organization_id = old.id;
    DELETE FROM enrollment_tokens WHERE organization_id = old.id;
    DELETE FROM keys WHERE organization_id = old.id AND kind = 'key';
    UPDATE audit SET organization_id = NULL WHERE organization_id = old.id;
END;
