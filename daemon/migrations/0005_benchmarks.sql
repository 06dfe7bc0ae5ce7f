ALTER TABLE jobs ADD COLUMN needs_alone TEXT;
