-- In a selector, a bar now parts a label's values. One in a key's scope was part of the value, and stays so.
UPDATE keys SET devices = replace(devices, '|', '\|');

ALTER TABLE devices ADD COLUMN ssh_options TEXT NOT NULL DEFAULT '[]'; -- JSON
ALTER TABLE devices ADD COLUMN imported_route TEXT; -- the target and SSH settings, as an import last set them
ALTER TABLE devices ADD COLUMN imported_labels TEXT NOT NULL DEFAULT '{}'; -- JSON: the labels that each source set
