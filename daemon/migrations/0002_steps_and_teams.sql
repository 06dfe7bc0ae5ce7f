-- Uploads and job steps

-- A key's id, or 'owner'. NULL where that was not recorded: anyone who may upload can go on with those.
ALTER TABLE uploads ADD COLUMN started_by TEXT;

-- A large folder's rows are written in batches before its row in `artifacts`, and removed in batches after it.
-- So they cannot be tied to that row by a foreign key, and they count only while it exists.
CREATE TABLE new_artifact_blobs (
    artifact_id TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (artifact_id, sha256)
) WITHOUT ROWID;
INSERT INTO new_artifact_blobs SELECT artifact_id, sha256 FROM artifact_blobs;
DROP TABLE artifact_blobs;
ALTER TABLE new_artifact_blobs RENAME TO artifact_blobs;
CREATE INDEX artifacts_by_blob ON artifact_blobs (sha256);

-- Artifacts that are half added or half deleted: they have rows in `artifact_blobs`, but none in `artifacts`.
CREATE TABLE unlisted_artifacts (id TEXT PRIMARY KEY) WITHOUT ROWID;

-- How far each unfinished job has come, on the workstation and on each of its devices.
-- This takes over from the columns `checkpoint` and `needs_alone` of jobs, which are no longer read.
CREATE TABLE job_tracks (
    job_id TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    place TEXT NOT NULL, -- a device's id; empty for the workstation
    -- JSON:
    begun TEXT NOT NULL, -- the steps that must be undone if it fails
    done TEXT NOT NULL,
    notes TEXT NOT NULL,
    error TEXT,
    PRIMARY KEY (job_id, place)
) WITHOUT ROWID;

-- A command's checkpoint has null for each device on which it may have started, and later its status.
INSERT INTO job_tracks
SELECT jobs.id, device.key, '["run"]', '[]', json_object('status', json(device.value)), NULL
FROM jobs, json_each(jobs.checkpoint) AS device
WHERE kind = 'exec' AND state IN ('queued', 'running');

-- A benchmark's has `env` once all is staged.
INSERT INTO job_tracks
SELECT jobs.id, device.key, '["prepare", "measure"]', '["prepare"]', checkpoint, NULL
FROM jobs, json_each(jobs.devices) AS device
WHERE kind = 'benchmark' AND state IN ('queued', 'running') AND json_type(checkpoint, '$.env') IS NOT NULL;

INSERT INTO job_tracks
SELECT id, '', '[]', '[]', checkpoint, NULL FROM jobs
WHERE kind IN ('fetch', 'push', 'model') AND state IN ('queued', 'running');


-- Organizations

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

-- The key's columns come first: otherwise the integrity check of SQLite 3.40 reports NULLs that are not there.
CREATE TABLE new_fetched (
    organization_id TEXT NOT NULL,
    key TEXT NOT NULL, -- a hash, since the URL and headers behind it may be secret
    version TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    name TEXT NOT NULL, -- as the server gave it
    fetched_at TEXT NOT NULL,
    PRIMARY KEY (organization_id, key)
) WITHOUT ROWID;
INSERT INTO new_fetched SELECT 'default', * FROM fetched;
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


-- Members

-- A user exists for as long as they are a member of some organization.
CREATE TABLE users (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    password_hash TEXT, -- Argon2id
    issuer TEXT, -- with subject, the user's identity at an OpenID Connect provider
    subject TEXT,
    UNIQUE (issuer, subject)
);

CREATE TABLE memberships (
    user_id TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    organization_id TEXT NOT NULL REFERENCES organizations ON DELETE CASCADE,
    role TEXT NOT NULL,
    grants TEXT NOT NULL DEFAULT '[]', -- JSON
    joined_at TEXT NOT NULL,
    PRIMARY KEY (user_id, organization_id)
);

CREATE TABLE invitations (
    sha256 TEXT PRIMARY KEY, -- of the link's secret, which is never stored
    organization_id TEXT NOT NULL REFERENCES organizations ON DELETE CASCADE,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    invited_by TEXT NOT NULL, -- a user's id, or owner
    expires_at TEXT NOT NULL,
    resets TEXT REFERENCES users ON DELETE CASCADE, -- the member who chooses anew how to sign in; NULL to join
    UNIQUE (organization_id, name)
);

CREATE TABLE browser_sessions (
    sha256 TEXT PRIMARY KEY, -- of the cookie
    user_id TEXT NOT NULL, -- or owner
    token_id TEXT REFERENCES keys ON DELETE CASCADE, -- the session token with which the owner signed in
    expires_at TEXT NOT NULL,
    local_user INTEGER -- the user of this machine whose browser signed in; NULL for a browser elsewhere
);
CREATE INDEX browser_sessions_by_user ON browser_sessions (user_id);

ALTER TABLE keys ADD COLUMN user_id TEXT; -- the member who made it; NULL for the owner
ALTER TABLE keys ADD COLUMN user_name TEXT; -- kept, so that a key still says whose it was

-- All that a membership gave ends in the same commit, also when the whole organization goes.
CREATE TRIGGER membership_ends AFTER DELETE ON memberships BEGIN
    UPDATE keys SET revoked_at = strftime('%Y-%m-%dT%H:%M:%fZ')
        WHERE user_id = old.user_id AND organization_id = old.organization_id AND revoked_at IS NULL;
    DELETE FROM browser_sessions WHERE user_id = old.user_id;
    DELETE FROM invitations WHERE organization_id = old.organization_id AND old.user_id IN (invited_by, resets);
    DELETE FROM users WHERE id = old.user_id AND NOT EXISTS (SELECT 1 FROM memberships WHERE user_id = old.user_id);
END;

-- Or a former admin could come back through a link that they kept.
CREATE TRIGGER admin_steps_down AFTER UPDATE OF role ON memberships WHEN new.role != 'admin' BEGIN
    DELETE FROM invitations WHERE organization_id = old.organization_id AND invited_by = old.user_id;
END;


-- OAuth

-- Applications that registered themselves, or whose metadata document was fetched. Then the id is its URL.
CREATE TABLE oauth_clients (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    redirect_uris TEXT NOT NULL,
    secret_sha256 TEXT,
    saved_at TEXT NOT NULL
);

-- What a member has allowed a client. Revoking a grant deletes it.
CREATE TABLE oauth_grants (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL,
    client_id TEXT NOT NULL,
    client_name TEXT NOT NULL,
    resource TEXT NOT NULL,
    role TEXT NOT NULL,
    organization_ids TEXT,
    family_sha256 TEXT NOT NULL UNIQUE,
    created_at TEXT NOT NULL,
    refreshed_at TEXT NOT NULL
);
CREATE INDEX oauth_grants_by_user ON oauth_grants (user_id);

-- An access token and the refresh token that was issued with it.
CREATE TABLE oauth_tokens (
    access_sha256 TEXT PRIMARY KEY,
    refresh_sha256 TEXT NOT NULL UNIQUE,
    grant_id TEXT NOT NULL REFERENCES oauth_grants (id) ON DELETE CASCADE,
    expires_at TEXT NOT NULL,
    replaced_at TEXT
);
CREATE INDEX oauth_tokens_by_grant ON oauth_tokens (grant_id);

-- Leaving an organization takes it out of the member's grants for good, and ends those that have no other.
CREATE TRIGGER oauth_grants_follow_membership AFTER DELETE ON memberships BEGIN
    UPDATE oauth_grants
    SET organization_ids = (
        SELECT json_group_array(value) FROM json_each(organization_ids) WHERE value != OLD.organization_id
    )
    WHERE user_id = OLD.user_id AND organization_ids IS NOT NULL;
    DELETE FROM oauth_grants
    WHERE user_id = OLD.user_id
        AND (organization_ids = '[]' OR NOT EXISTS (SELECT 1 FROM memberships WHERE user_id = OLD.user_id));
END;


-- Reservations, and whose jobs are whose

-- A row counts only before `until`.
CREATE TABLE reservations (
    device_id TEXT PRIMARY KEY REFERENCES devices ON DELETE CASCADE,
    person TEXT NOT NULL, -- `owner`, a user's id, or the id of a key that the owner made
    holder TEXT NOT NULL, -- their name
    note TEXT NOT NULL,
    since TEXT NOT NULL,
    until TEXT NOT NULL
) WITHOUT ROWID;

ALTER TABLE jobs ADD COLUMN starter_name TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN acts_for TEXT NOT NULL DEFAULT ''; -- whose reservations it may use
ALTER TABLE jobs ADD COLUMN by_owner TEXT NOT NULL DEFAULT 'false'; -- JSON
ALTER TABLE jobs ADD COLUMN cancelled_by TEXT; -- a name
UPDATE jobs SET
    starter_name = coalesce((SELECT name FROM keys WHERE keys.id = jobs.started_by), started_by),
    acts_for = started_by,
    by_owner = CASE started_by WHEN 'owner' THEN 'true' ELSE 'false' END;


-- Imported devices, and selectors

-- In a selector, a bar now parts a label's values. One in a key's scope was part of the value, and stays so.
UPDATE keys SET devices = replace(devices, '|', '\|');

ALTER TABLE devices ADD COLUMN ssh_options TEXT NOT NULL DEFAULT '[]'; -- JSON
ALTER TABLE devices ADD COLUMN imported_route TEXT; -- the target and SSH settings, as an import last set them
ALTER TABLE devices ADD COLUMN imported_labels TEXT NOT NULL DEFAULT '{}'; -- JSON: the labels that each source set


-- Jobs' names, waiting and retries

ALTER TABLE jobs ADD COLUMN given_name TEXT; -- as its starter chose it
ALTER TABLE jobs ADD COLUMN online_by TEXT; -- until then it waits for devices that are off
ALTER TABLE jobs ADD COLUMN request TEXT NOT NULL DEFAULT 'null'; -- JSON, for a retry; never one that holds a secret
CREATE INDEX jobs_by_name ON jobs (organization_id, given_name) WHERE given_name IS NOT NULL;


-- Versions of an artifact

ALTER TABLE artifacts ADD COLUMN note TEXT NOT NULL DEFAULT '';
-- Which part or revision of its source was fetched, in words.
ALTER TABLE artifacts ADD COLUMN variant TEXT NOT NULL DEFAULT '';
-- OWNER/REPO, for the files that were fetched to register a model; otherwise empty.
ALTER TABLE artifacts ADD COLUMN model_source TEXT NOT NULL DEFAULT '';
CREATE INDEX artifacts_by_model_source ON artifacts (model_source, position) WHERE model_source != '';

-- An organization is removed only once it has no artifacts, and so no tags.
CREATE TABLE artifact_tags (
    organization_id TEXT NOT NULL,
    name TEXT NOT NULL,
    tag TEXT NOT NULL,
    artifact_id TEXT NOT NULL REFERENCES artifacts ON DELETE CASCADE,
    PRIMARY KEY (organization_id, name, tag)
) WITHOUT ROWID;
CREATE INDEX artifact_tags_by_artifact ON artifact_tags (artifact_id);


-- Deployments

CREATE TABLE deployments (
    id TEXT PRIMARY KEY,
    organization_id TEXT NOT NULL REFERENCES organizations ON DELETE CASCADE,
    name TEXT NOT NULL,
    path TEXT NOT NULL,
    options TEXT NOT NULL, -- JSON, as are the next two
    targets TEXT NOT NULL,
    deployer TEXT,
    release INTEGER,
    staged INTEGER,
    incoming INTEGER,
    revision INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    UNIQUE (organization_id, name)
);

CREATE TABLE deploy_requests (
    job_id TEXT NOT NULL UNIQUE REFERENCES jobs (id) ON DELETE CASCADE,
    deployment_id TEXT NOT NULL REFERENCES deployments ON DELETE CASCADE,
    options TEXT NOT NULL -- JSON
);

CREATE TABLE releases (
    deployment_id TEXT NOT NULL REFERENCES deployments ON DELETE CASCADE,
    number INTEGER NOT NULL,
    state TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    source TEXT NOT NULL,
    artifact_id TEXT REFERENCES artifacts (id), -- NULL once it is no longer kept
    options TEXT NOT NULL, -- JSON
    note TEXT NOT NULL,
    deployed_by TEXT NOT NULL,
    created_at TEXT NOT NULL,
    PRIMARY KEY (deployment_id, number)
);
CREATE INDEX releases_by_artifact ON releases (artifact_id);
CREATE INDEX kept_releases ON releases (deployment_id, number) WHERE artifact_id IS NOT NULL;

CREATE TABLE placements (
    deployment_id TEXT NOT NULL REFERENCES deployments ON DELETE CASCADE,
    device_id TEXT NOT NULL REFERENCES devices ON DELETE CASCADE,
    release INTEGER,
    staged INTEGER,
    drifted INTEGER,
    failed TEXT NOT NULL, -- JSON
    is_unsettled INTEGER NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (deployment_id, device_id)
) WITHOUT ROWID;
CREATE INDEX placements_by_device ON placements (device_id);

CREATE TABLE rollouts (
    position INTEGER PRIMARY KEY,
    job_id TEXT NOT NULL UNIQUE,
    deployment_id TEXT NOT NULL REFERENCES deployments ON DELETE CASCADE,
    action TEXT NOT NULL,
    release INTEGER NOT NULL,
    replaces INTEGER,
    started_by TEXT NOT NULL,
    state TEXT NOT NULL,
    devices TEXT NOT NULL, -- JSON, as is the next
    failures TEXT NOT NULL,
    started_at TEXT NOT NULL,
    ended_at TEXT
);
CREATE INDEX rollouts_by_deployment ON rollouts (deployment_id, position);

-- A deployment's status is remembered until its revision changes.
CREATE TRIGGER placement_written AFTER INSERT ON placements BEGIN
    UPDATE deployments SET revision = revision + 1 WHERE id = new.deployment_id;
END;
CREATE TRIGGER placement_forgotten AFTER DELETE ON placements BEGIN
    UPDATE deployments SET revision = revision + 1 WHERE id = old.deployment_id;
END;
CREATE TRIGGER device_may_join AFTER INSERT ON devices BEGIN
    UPDATE deployments SET revision = revision + 1 WHERE organization_id = new.organization_id;
END;
CREATE TRIGGER device_leaves AFTER DELETE ON devices BEGIN
    UPDATE deployments SET revision = revision + 1 WHERE organization_id = old.organization_id;
END;
CREATE TRIGGER device_may_move AFTER UPDATE OF name, labels, facts ON devices
WHEN (new.name, new.labels, new.facts) IS NOT (old.name, old.labels, old.facts) BEGIN
    UPDATE deployments SET revision = revision + 1 WHERE organization_id = new.organization_id;
END;


-- What the console shows of devices

CREATE TABLE health_samples (
    device_id TEXT NOT NULL REFERENCES devices ON DELETE CASCADE,
    minute INTEGER NOT NULL, -- since 1970
    readings TEXT NOT NULL, -- JSON
    PRIMARY KEY (device_id, minute)
) WITHOUT ROWID;

-- One row, whose stamp changes with any device. It says whether the list of devices in memory is still true.
CREATE TABLE device_changes (stamp INTEGER NOT NULL);
INSERT INTO device_changes VALUES (0);
CREATE TRIGGER device_added AFTER INSERT ON devices BEGIN UPDATE device_changes SET stamp = random(); END;
CREATE TRIGGER device_changed AFTER UPDATE ON devices BEGIN UPDATE device_changes SET stamp = random(); END;
CREATE TRIGGER device_removed AFTER DELETE ON devices BEGIN UPDATE device_changes SET stamp = random(); END;
