"""The job machine: long work that is stored, watched, cancelled and continued after a restart."""
