"""Running under systemd: the units, installing them, and the daemon's side of the protocol."""
