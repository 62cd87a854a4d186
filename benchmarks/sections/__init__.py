"""One module a section. Its `run(bench)` yields the rows of the table."""
