"""Devices with no usable Python: the same session, carried out by `sh` and the programs that BusyBox has."""
