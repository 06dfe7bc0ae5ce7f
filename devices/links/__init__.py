"""Links: each gives a byte pipe to a POSIX `sh` on a device."""
