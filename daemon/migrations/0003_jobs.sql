ALTER TABLE jobs ADD COLUMN given_name TEXT; -- as its starter chose it
ALTER TABLE jobs ADD COLUMN online_by TEXT; -- until then it waits for devices that are off
ALTER TABLE jobs ADD COLUMN request TEXT NOT NULL DEFAULT 'null'; -- JSON, for a retry; never one that holds a secret
CREATE INDEX jobs_by_name ON jobs (organization_id, given_name) WHERE given_name IS NOT NULL;
