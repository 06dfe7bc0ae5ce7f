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
