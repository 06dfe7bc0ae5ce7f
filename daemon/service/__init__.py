"""The daemon as a process: its start and stop, all that it holds, its housekeeping, and systemd."""
