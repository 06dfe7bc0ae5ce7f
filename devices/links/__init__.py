"""Links: the ways to start a command on a device. `link.py` has the contract, and `registry.py` lists them."""
