"""What the daemon and the helper say to each other. Both ends run it: standard library only, Python 3.8+."""
