"""The completion networks, each with its loss. Importing one of them loads torch."""
