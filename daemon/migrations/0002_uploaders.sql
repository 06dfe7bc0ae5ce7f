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
