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
