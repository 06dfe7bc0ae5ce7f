"""Enrolled agents: devices that dial the daemon, instead of being reached by SSH."""
