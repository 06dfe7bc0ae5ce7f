"""What benchmarks know of model files and engines, and the scripts that run on devices."""
