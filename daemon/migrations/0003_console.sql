-- The user of this machine whose browser signed in; NULL for a browser elsewhere.
ALTER TABLE browser_sessions ADD COLUMN local_user INTEGER;

CREATE TABLE health_samples (
    device_id TEXT NOT NULL REFERENCES devices ON DELETE CASCADE,
    minute INTEGER NOT NULL, -- since 1970
    readings TEXT NOT NULL, -- JSON
    PRIMARY KEY (device_id, minute)
) WITHOUT ROWID;

-- One row, whose stamp changes with any device. It says whether the list of devices in memory is still true.
CREATE TABLE device_changes (stamp INTEGER NOT NULL);
INSERT INTO device_changes VALUES (0);
CREATE TRIGGER device_added AFTER INSERT ON devices BEGIN UPDATE device_changes SET stamp = random(); END;
CREATE TRIGGER device_changed AFTER UPDATE ON devices BEGIN UPDATE device_changes SET stamp = random(); END;
CREATE TRIGGER device_removed AFTER DELETE ON devices BEGIN UPDATE device_changes SET stamp = random(); END;
