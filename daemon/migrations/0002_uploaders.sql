-- A key's id, or 'owner'. NULL where that was not recorded: anyone who may upload can go on with those.
ALTER TABLE uploads ADD COLUMN started_by TEXT;
