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
