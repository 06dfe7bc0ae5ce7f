"""Model weights: where a file's tensors lie, and sending a new version as differences from one that a device holds."""
