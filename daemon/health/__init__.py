"""Devices' health over the last day: the samples, and what takes them."""
