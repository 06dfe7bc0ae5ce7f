"""The agent, as it runs on a device: standard library only, Python 3.8 and later."""
