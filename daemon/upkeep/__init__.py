"""Keeping a home sound over months: collecting what is no longer needed, and finding what is wrong."""
