"""Each module has `run(lab)`, which yields the rows that it measured."""
