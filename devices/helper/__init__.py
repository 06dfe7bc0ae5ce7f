"""The program that runs on a device, and the protocol that both ends speak. Standard library only, Python 3.8+."""
