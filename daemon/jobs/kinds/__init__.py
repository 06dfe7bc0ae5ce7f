"""The kinds of job, one class each. `daemon.operations` imports every module here, which registers its kind."""
