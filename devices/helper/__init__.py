"""The program that runs on a device, and only there. Standard library only, Python 3.8+."""
