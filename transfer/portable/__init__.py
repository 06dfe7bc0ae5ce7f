"""The part of `transfer` that also runs on devices: standard library only, Python 3.8+."""
