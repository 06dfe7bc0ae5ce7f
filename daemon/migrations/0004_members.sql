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
    expires_at TEXT NOT NULL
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
