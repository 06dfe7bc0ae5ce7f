-- What each remote file held when it was last fetched. A row counts only while the store has that content.
CREATE TABLE fetched (
    key TEXT PRIMARY KEY, -- a hash, since the URL and headers behind it may be secret
    version TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    name TEXT NOT NULL, -- as the server gave it
    fetched_at TEXT NOT NULL
) WITHOUT ROWID;

ALTER TABLE uploads ADD COLUMN tus_metadata TEXT; -- as the client sent it; NULL unless the upload came by tus
ALTER TABLE uploads ADD COLUMN origin TEXT; -- stands for the content until its SHA-256 is known
