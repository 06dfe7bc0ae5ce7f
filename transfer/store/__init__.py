"""What the workstation keeps: blobs, artifacts, upload sessions, and the database that lists them."""
