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
