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
