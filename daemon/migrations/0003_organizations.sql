CREATE TABLE organizations (
    id TEXT PRIMARY KEY,
    slug TEXT NOT NULL UNIQUE,
    quota INTEGER, -- bytes; NULL for no limit of its own
    created_at TEXT NOT NULL
);
INSERT INTO organizations VALUES ('default', 'default', NULL, strftime('%Y-%m-%dT%H:%M:%fZ'));

ALTER TABLE keys ADD COLUMN organization_id TEXT NOT NULL DEFAULT 'default';
