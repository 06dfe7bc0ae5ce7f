"""Bytes at rest and arriving: the store, upload sessions, chunking and external sources."""
